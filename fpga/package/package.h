// A firmware package: a folder with firmware.toml and the files that it names.
#pragma once

#include "common/model/firmware.h"
#include "common/os/files.h"
#include "fpga/formats/image_info.h"

namespace davit::fpga {

struct Package {
  struct Image {
    std::string digest;
    ImageInfo info;
  };
  Path manifest;
  FirmwareId id;  // Maybe without a version.
  std::string description;
  std::string platform;  // For images that name none, such as opaque ones.
  std::vector<Image> images;
  Contents contents;
  Limits limits;
  std::optional<bool> stateless;
  std::map<std::string, Path> sources;  // Every file, by digest.

  // Checks the file and adds it to `images`.
  Result<> add_image(const Path& file);
};

// What a catalog asks of an image that is loaded whole.
Result<> check_whole_image(const ImageInfo& image);
// And of a user's own, which must replace the design that the card held for somebody else.
Result<> check_own_image(const ImageInfo& image);
// A firmware that lists no modules offers its kernels.
std::vector<Module> modules_of_kernels(const Strings& kernels);

// Every package in and below `folder`, checked and hashed, by name and with the newest version
// last. Fails with all the mistakes if there is any.
Result<std::vector<Package>> read_packages(const Path& folder);

}  // namespace davit::fpga
