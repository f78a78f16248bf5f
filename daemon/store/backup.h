#pragma once

#include "daemon/fpga/catalog.h"
#include "rpc/backup_file.h"

namespace davit::manager {

// The database of the folder `store`, which the caller has claimed. A new one is made only where
// nothing shows that there has been one. Damage, now or later, stops the manager: it would forget
// limits, drains and revocations.
Result<std::unique_ptr<Database>> open_store(const Path& store);

// The database at one moment, and the images that it names. Nothing waits for `sink`.
Result<> write_backup(Database& database, Catalog& catalog, const std::string& actor,
                      const rpc::BackupWriter::Sink& sink);

// Puts a backup in the folder `store`, which the caller has claimed. If it has a database, that
// takes `force`, and the old state is set aside. A failure or a kill leaves the old state in force.
Result<> restore_backup(const Path& file, const Path& store, bool force, const Path& snapshot = {});

}  // namespace davit::manager
