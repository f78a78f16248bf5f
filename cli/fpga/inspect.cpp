#include "cli/fpga/inspect.h"

#include "cli/framework/output.h"
#include "common/sha256.h"
#include "fpga/formats/image_info.h"
#include "fpga/state/bitstream.h"

namespace davit::cli {
namespace {

Strings idcode_texts(const fpga::BitFile& bit) {
  Strings texts;
  for (const std::uint32_t idcode : bit.idcodes) texts.push_back(fmt::format("0x{:08x}", idcode));
  return texts;
}

Json inspection_json(const fpga::ImageInfo& image, const std::string& digest) {
  Json json{{"format", format_name(image.format)},
            {"uuid", image.uuid},
            {"platform", image.platform.name},
            {"interface_uuid", null_if_empty(image.platform.interface_uuid)},
            {"kernels", image.kernels},
            {"partial", image.partial},
            {"size", image.size},
            {"digest", digest}};
  if (const auto& bit = image.bit) {
    json.update({{"part", bit->part},
                 {"design", bit->design},
                 {"data_size", bit->data.size},
                 {"compressed", bit->compressed},
                 {"encrypted", bit->encrypted},
                 {"idcodes", idcode_texts(*bit)},
                 {"crc_checks", bit->crc_checks}});
  }
  return json;
}

void print_bit_fields(const fpga::BitFile& bit) {
  Strings kind{bit.partial ? "partial" : "full"};
  if (bit.compressed) kind.emplace_back("compressed");
  if (bit.encrypted) kind.emplace_back("encrypted");
  if (bit.idcodes.size() > 1) kind.push_back(counted(bit.idcodes.size(), "SLR"));
  print_field("part", bit.part);
  print_field("design", bit.design);
  print_field("built", bit.built);
  print_field("kind", join(kind, ", "));
  print_field("idcode", join(idcode_texts(bit), ", "));
  print_field("crc", bit.crc_checks > 0           ? counted(bit.crc_checks, "check") + " passed"
                     : !fpga::family_of(bit.part) ? "not checked for parts before the 7 series"
                                                  : "it has none that can be checked");
}

}  // namespace

Result<> inspect_image_file(const Path& file, bool as_json) {
  const auto image = fpga::read_image(file);
  // The other errors name the file already.
  TRY(!image && image.error().kind == ErrorKind::invalid ? about(file.native(), image) : image);
  const std::string digest = TRY(digest_of_file(file));
  const bool has_map = TRY(fpga::find_state_map(TRY(fpga::ImageFile::open(file)))).has_value();
  if (as_json) {
    Json json = inspection_json(*image, digest);
    json["state_map"] = has_map;
    print_json(json);
    return {};
  }
  const fpga::Xclbin xclbin = image->xclbin.value_or(fpga::Xclbin());
  Strings banks;
  for (const auto& bank : xclbin.banks) {
    banks.push_back(fmt::format("{} ({})", bank.name, format_bytes(bank.size)));
  }
  fmt::print("{}\n", printable(file.native()));
  print_field("format", std::string(format_name(image->format)));
  print_field("uuid", image->uuid);
  print_field("platform", image->platform.name.empty() ? "(none)" : image->platform.name);
  print_field("interface", image->platform.interface_uuid);
  if (image->bit) {
    print_bit_fields(*image->bit);
  } else {
    print_field("kernels", image->kernels.empty() ? "(none)" : join(image->kernels, ", "));
  }
  print_field("memory", join(banks, ", "));
  print_field("target", xclbin.for_emulation ? "an emulator, not a card" : "");
  print_field("state map", has_map ? "yes" : "");
  print_field("size", format_bytes(image->size));
  print_field("sha256", digest);
  return {};
}

}  // namespace davit::cli
