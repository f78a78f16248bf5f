// An ordinary XRT host program. All that it takes from Davit is two environment variables.

#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_kernel.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <numeric>
#include <span>
#include <sstream>

namespace {

constexpr int kLength = 4096;

int count_right_sums(const std::string& bdf, const std::string& image) {
  xrt::device device(bdf);
  // The card holds this image already, so this only tells XRT what is in it.
  const xrt::uuid uuid = device.load_xclbin(image);
  xrt::kernel vadd(device, uuid, "vadd");

  xrt::bo a_buffer(device, kLength * sizeof(int), vadd.group_id(0));
  xrt::bo b_buffer(device, kLength * sizeof(int), vadd.group_id(1));
  xrt::bo sum_buffer(device, kLength * sizeof(int), vadd.group_id(2));
  const std::span a(a_buffer.map<int*>(), kLength);
  const std::span b(b_buffer.map<int*>(), kLength);
  const std::span sums(sum_buffer.map<int*>(), kLength);
  std::iota(a.begin(), a.end(), 1);
  std::iota(b.rbegin(), b.rend(), 7);
  std::ranges::transform(b, b.begin(), [](int value) { return 3 * value; });

  // Card memory may still hold the right sums from an earlier run.
  std::ranges::fill(sums, -1);

  for (xrt::bo* buffer : {&a_buffer, &b_buffer, &sum_buffer})
    buffer->sync(XCL_BO_SYNC_BO_TO_DEVICE);
  vadd(a_buffer, b_buffer, sum_buffer, kLength).wait();
  sum_buffer.sync(XCL_BO_SYNC_BO_FROM_DEVICE);

  int right = 0;
  for (int i = 0; i < kLength; ++i) right += static_cast<int>(sums[i] == a[i] + b[i]);
  return right;
}

}  // namespace

int main() try {
  const char* cards = std::getenv("DAVIT_FPGA_BDF");
  const char* image = std::getenv("DAVIT_FPGA_IMAGE");
  if (cards == nullptr || image == nullptr) {
    std::cerr << "no card: run this in a job with --fpga-fw=vadd\n";
    return 1;
  }
  std::istringstream list(cards);
  for (std::string bdf; std::getline(list, bdf, ',');) {
    const int right = count_right_sums(bdf, image);
    std::cout << "vadd on " << bdf << ": " << right << " of " << kLength << " sums are right\n";
    if (right != kLength) return 1;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "vadd: " << error.what() << '\n';
  return 1;
}
