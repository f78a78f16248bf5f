// An XVC server lets anybody who can connect read and reprogram its FPGA.
#pragma once

#include <span>

#include "common/config.h"
#include "fpga/jtag/xvc.h"

namespace davit::fpga {

// Those that the agent's file names, for drivers and for state capture.
std::vector<XvcAddress> read_xvc_servers(ConfigTable& root);

// Leaves the servers' ports to root, on every address of this host, through an nftables table for
// each port. The tables outlive the process.
Result<> close_to_users(std::span<const XvcAddress> servers);
std::string xvc_table(std::uint16_t port);

// Tries to connect as an ordinary user, and hangs up at once.
bool is_open_to_users(const XvcAddress& server);

}  // namespace davit::fpga
