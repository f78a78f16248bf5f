#include "agent/link/relay.h"

#include <sys/mman.h>
#include <unistd.h>

#include "agent/link/wire.h"
#include "common/os/layout.h"
#include "davit/v1/query.pb.h"
#include "rpc/transport.h"
#include "rpc/wire.h"

namespace davit::agent {

namespace {

Result<Fd> in_memory_file(std::string_view content) {
  Fd fd(::memfd_create("davit-answer", MFD_CLOEXEC));
  if (!fd) return fail_errno("cannot create a file in memory");
  TRY(write_all(fd, content));
  ::lseek(fd.get(), 0, SEEK_SET);
  return fd;
}

std::string describe_lone_host(const std::string& node, const NodeStore& store,
                               const Catalog& catalog) {
  v1::GetClusterResponse cluster;
  v1::Node& host = *cluster.add_nodes();
  host.set_name(node);
  host.set_agent_up(true);
  host.set_agent_version(std::string(version()));
  host.set_last_seen(unix_ms(wall_now()));
  for (const fpga::Card& card : store.cards()) {
    (*host.add_cards() = card_to_wire(card)).set_board(card.shell.board());
  }
  v1::Firmware* firmware = nullptr;
  for (const CatalogEntry& entry : catalog.entries()) {
    if (firmware == nullptr || rpc::from_wire(firmware->id()) != entry.firmware) {
      firmware = cluster.add_catalog();
      *firmware->mutable_id() = rpc::to_wire(entry.firmware);
      *firmware->mutable_contents() = rpc::to_wire(entry.contents);
      *firmware->mutable_limits() = rpc::to_wire(entry.limits);
      firmware->set_current(entry.current);
    }
    v1::Image& image = *firmware->add_images();
    image.set_digest(entry.digest);
    image.set_platform(entry.platform.name);
    image.set_interface_uuid(entry.platform.interface_uuid);
  }
  return cluster.SerializeAsString();
}

}  // namespace

void relay_to_manager(LocalHandlers& handlers, rpc::Dialer& manager) {
  handlers.add(local::kRelay, [&](const local::RelayRequest& request, LocalCall& call) -> Result<> {
    const std::string response = TRY(rpc::relay(
        manager, request.path, percent_decoded(request.message), call.user, call.deadline));
    call.response_attachment = TRY(in_memory_file(response));
    return {};
  });
}

void answer_as_lone_host(LocalHandlers& handlers, const std::string& node, const NodeStore& store,
                         const Catalog& catalog) {
  handlers.add(
      local::kRelay, [&, node](const local::RelayRequest& request, LocalCall& call) -> Result<> {
        if (request.path != rpc::path_of(rpc::method_taking(*v1::GetClusterRequest::descriptor())))
          return fail("this host has no manager");
        call.response_attachment = TRY(in_memory_file(describe_lone_host(node, store, catalog)));
        return {};
      });
}

}  // namespace davit::agent
