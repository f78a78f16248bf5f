// card-loop IMAGE MIB [measure START | pause | close]: an XRT program whose result lives only on
// its cards.
//
// On every card that it finds, it adds to a vector until the file "finish" appears. Then it makes
// up the difference to a fixed number of additions, so the sum that it prints is always the same
// unless a run or a buffer was lost. It makes the file "ready" once it is at work.
//
// With `measure` it works in every other tenth of a second from that time since 1970, and prints
// its runs in eight seconds. So two can take turns, and meet the same load on the host. With
// `pause` it runs until its first long pause, and prints that and the time for one read of its
// buffers. With `close` it keeps its memory, lets go of its cards, and waits.

#include <unistd.h>
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_kernel.h>

#include <chrono>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <list>
#include <numeric>
#include <span>
#include <thread>
#include <utility>

namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
constexpr std::uint32_t kLength = 2048;
constexpr std::size_t kBytes = kLength * sizeof(std::uint32_t);

class Adder {
 public:
  Adder(unsigned index, const std::string& image, std::size_t ballast_bytes)
      : device_(index), uuid_(device_.load_xclbin(image)), vadd_(device_, uuid_, "vadd") {
    // It leaves a gap among the card's addresses and among the handles.
    const xrt::bo gap(device_, 5 * kBytes, vadd_.group_id(0));
    sum_ = xrt::bo(device_, kBytes, vadd_.group_id(0));
    step_ = xrt::bo(device_, kBytes, xrt::bo::flags::cacheable, vadd_.group_id(1));
    ballast_ = xrt::bo(device_, ballast_bytes, vadd_.group_id(0));
    std::memset(ballast_.map(), 'b', ballast_bytes);
    ballast_.sync(XCL_BO_SYNC_BO_TO_DEVICE);
    std::ranges::fill(words(sum_), index);
    sum_.sync(XCL_BO_SYNC_BO_TO_DEVICE);
    std::iota(words(step_).begin(), words(step_).end(), 1 + index);
    step_.sync(XCL_BO_SYNC_BO_TO_DEVICE);
  }

  xrt::run add() { return vadd_(sum_, step_, sum_, kLength); }

  // Through a new kernel object and a new buffer, as a program would in its next phase.
  std::uint32_t finish(std::uint32_t missing_runs) {
    xrt::kernel again(device_, uuid_, "vadd");
    xrt::bo rest(device_, kBytes, again.group_id(1));
    std::ranges::transform(words(step_), words(rest).begin(),
                           [&](auto step) { return step * missing_runs; });
    rest.sync(XCL_BO_SYNC_BO_TO_DEVICE);
    again(sum_, rest, sum_, kLength).wait();
    sum_.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
    return std::accumulate(words(sum_).begin(), words(sum_).end(), 0U,
                           [](auto hash, auto word) { return (hash * 31) + word; });
  }

  Seconds time_a_read() {
    const auto start = Clock::now();
    for (xrt::bo* buffer : {&sum_, &step_, &ballast_}) buffer->sync(XCL_BO_SYNC_BO_FROM_DEVICE);
    return Clock::now() - start;
  }

 private:
  static std::span<std::uint32_t> words(xrt::bo& buffer) {
    return {buffer.map<std::uint32_t*>(), kLength};
  }

  xrt::device device_;
  xrt::uuid uuid_;
  xrt::kernel vadd_;
  xrt::bo sum_;
  xrt::bo step_;
  xrt::bo ballast_;
};

std::list<Adder> open_all(const std::string& image, std::size_t ballast_bytes) {
  const std::string addresses = std::getenv("DAVIT_FPGA_BDF");
  std::list<Adder> cards;
  for (unsigned index = 0; index <= std::ranges::count(addresses, ','); ++index) {
    cards.emplace_back(index, image, ballast_bytes);
  }
  return cards;
}

void add_on_all(std::list<Adder>& cards) {
  std::vector<xrt::run> in_flight;
  for (Adder& card : cards) in_flight.push_back(card.add());
  for (const xrt::run& run : in_flight) run.wait();
}

void measure(std::list<Adder>& cards, Seconds start) {
  const auto wall_now = [] { return Seconds(std::chrono::system_clock::now().time_since_epoch()); };
  if (wall_now() > start) throw std::runtime_error("it was not ready in time");
  constexpr Seconds kTurn(0.1);
  int runs = 0;
  for (int turn = 0; turn < 40; ++turn, start += 2 * kTurn) {
    std::this_thread::sleep_for(start - wall_now());
    for (; wall_now() < start + 0.9 * kTurn; ++runs) add_on_all(cards);
  }
  std::cout << runs << '\n';
}

void await_pause(std::list<Adder>& cards) {
  const Seconds read = cards.front().time_a_read();
  Seconds pause{};
  for (auto last = Clock::now(); pause < Seconds(0.25);) {
    add_on_all(cards);
    const auto before = std::exchange(last, Clock::now());
    pause = last - before;
  }
  std::cout << pause.count() << ' ' << read.count() << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const std::string mode = words.size() > 2 ? words[2] : "";
  const std::size_t ballast_bytes = std::stoul(words.at(1)) << 20;
  std::list<Adder> cards = open_all(words[0], ballast_bytes);
  if (mode == "measure") {
    measure(cards, Seconds(std::stod(words.at(3))));
    return 0;
  }
  if (mode == "pause") {
    await_pause(cards);
    return 0;
  }
  const std::string memory(mode == "close" ? ballast_bytes * cards.size() : 0, 'b');
  if (mode == "close") cards.clear();
  std::ofstream("ready") << memory.size();
  if (mode == "close") ::pause();

  std::uint32_t runs = 0;
  for (; runs % 16 != 0 || !std::filesystem::exists("finish"); ++runs) add_on_all(cards);
  for (Adder& card : cards) std::cout << "xrt " << card.finish(1'000'000 - runs) << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << "card-loop: " << error.what() << '\n';
  return 1;
}
