#include "daemon/slurm/site_rules.h"

#include "common/json.h"
#include "common/log.h"

namespace davit::manager {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(SiteRules::Values, enforces_accounts, private_jobs,
                                                private_nodes)

SiteRules::SiteRules(Database& database, batch::BatchSystem& batch)
    : database_(database), batch_(batch) {
  const auto stored = database_.transact([](Sql& sql) {
    auto row = sql.query("SELECT content FROM documents WHERE part = 'slurm' AND key = 'rules'");
    return parse_json_object(row.executeStep() ? row.getColumn(0).getString() : "{}");
  });
  values_.set(stored.and_then(decode<Values>).value_or(Values()));
}

Result<bool> SiteRules::refresh() {
  const batch::Controller controller = TRY(batch_.controller());
  const Values fresh{controller.enforces_accounts, controller.private_jobs,
                     controller.private_nodes};
  if (fresh == values_.get()) return false;
  values_.set(fresh);
  Json document = fresh;
  document["version"] = 1;
  log::if_failed(database_.transact([&](Sql& sql) {
    sql.run("REPLACE INTO documents VALUES ('slurm', 'rules', ?)", to_text(document));
    return Result<>();
  }));
  return true;
}

}  // namespace davit::manager
