#include "rtc/gpu/gpu_engine.h"

#include <algorithm>

#include "rtc/gpu/resident.h"

namespace davit::rtc::gpu {
namespace {

static_assert(Ring::kSlots <= 8, "a Ticket has three bits for the slot");

// A frame takes milliseconds, so a GPU that is silent for this long has hung.
constexpr Nanoseconds kHung = std::chrono::seconds(10);

class GpuEngine final : public Engine {
 public:
  GpuEngine(const EngineSetup& setup, std::unique_ptr<Device> device, Mode mode)
      : plan_(setup.plan),
        mode_(mode),
        patience_(setup.patience),
        mailbox_(sizeof(Mailbox)),
        shape_(sizeof(float) * (plan_.feedback.size() + 1)),
        slopes_(sizeof(float) * plan_.columns()),
        sums_(sizeof(float) * panels_for(plan_.actuators) * kPanelRows),
        device_(std::move(device)) {
    lay_out_tables(setup);
    lay_out_state();
  }

  ~GpuEngine() override {
    posted().store(Ticket::kStop, std::memory_order_release);
    device_->wait();
  }

  Fault start() {
    if (plan_.block_count() > Ticket::kMostBlocks) return "the sensors have too many blocks";
    if (mode_ == Mode::plain) return device_->fault();
    const int groups =
        std::min(device_->resident_groups(), 2 * work_.panels + work_.tile_count + 2);
    if (Fault fault = device_->fault()) return fault;
    if (groups < kFewestGroups) return "no kernel may stay on this GPU";
    device_->start_resident(work_, groups);
    return device_->fault();
  }

  Fault load(int bank, const Folded& folded) override {
    upload(folded.reconstructor, work_.banks[bank].reconstructor);
    upload(folded.feedback, work_.banks[bank].feedback);
    return device_->fault();
  }

  void begin(int bank, std::span<const float> shape) override {
    // To run a cut frame to its end, on whatever pixels, keeps the flags' arithmetic simple.
    if (running_) {
      advance(ticket_.slot, plan_.block_count());
      finish();
    }
    if (fault_) return;
    std::ranges::copy(shape.subspan(plan_.feedback.first, plan_.feedback.size()),
                      shape_.as<float>());
    ticket_ = {ticket_.frame + 1, 0, 0, bank};
    running_ = true;
    if (mode_ == Mode::resident) return posted().store(ticket_.flag(), std::memory_order_release);
    device_->launch(work_, {Launch::shape, bank, 0, {}}, 1);
    device_->launch(work_, {Launch::feedback, bank, 0, {}}, work_.panels);
  }

  void advance(int slot, int blocks) override {
    if (blocks <= ticket_.blocks) return;
    const Range fresh{ticket_.blocks, blocks};
    ticket_.blocks = blocks;
    ticket_.slot = slot;
    if (mode_ == Mode::resident) return posted().store(ticket_.flag(), std::memory_order_release);
    const int tiles = plan_.blocks[blocks - 1].tiles.end - plan_.blocks[fresh.first].tiles.first;
    device_->launch(work_, {Launch::slopes, ticket_.bank, slot, fresh}, tiles);
    device_->launch(work_, {Launch::reconstruction, ticket_.bank, slot, fresh}, work_.panels);
  }

  bool finish() override {
    running_ = false;
    if (fault_) return false;
    if (mode_ == Mode::plain) {
      device_->wait();
      fault_ = device_->fault();
      return !fault_;
    }
    const std::atomic_ref finished(mailbox_.as<Mailbox>()->finished);
    for (Backoff backoff(patience_); finished.load(std::memory_order_acquire) < ticket_.frame;) {
      backoff.pause();
      if (backoff.waited() < kHung / 100) continue;
      fault_ = device_->fault();
      if (!fault_ && backoff.waited() > kHung) fault_ = "the GPU does not answer";
      if (fault_) return false;
    }
    return true;
  }

  std::string fault() const override { return fault_.value_or(""); }
  std::span<const float> sums() const override {
    return {sums_.as<float>(), std::size_t(plan_.actuators)};
  }
  std::span<const float> slopes() const override {
    return {slopes_.as<float>(), std::size_t(plan_.columns())};
  }

 private:
  std::atomic_ref<Flag> posted() const { return std::atomic_ref(mailbox_.as<Mailbox>()->posted); }

  template <class T>
  T* allocate(std::size_t count) {
    return static_cast<T*>(device_->allocate(count * sizeof(T)));
  }
  template <class T>
  T* copy_of(const std::vector<T>& values) {
    T* copy = allocate<T>(values.size());
    device_->upload(copy, values.data(), values.size() * sizeof(T));
    return copy;
  }
  template <class T>
  T* share(const Buffer& buffer) {
    return static_cast<T*>(device_->share(buffer.data(), buffer.size()));
  }
  void upload(const Packed& from, const MatrixView& to) {
    device_->upload(to.values, from.values.data(), from.values.size());
    device_->upload(to.scales, from.scales.data(), from.scales.size() * sizeof(float));
  }

  void lay_out_tables(const EngineSetup& setup) {
    work_.precision = setup.precision;
    work_.pixel_type = plan_.pixel_type;
    work_.panels = panels_for(plan_.actuators);
    work_.tile_count = static_cast<int>(plan_.tiles.size());
    work_.block_count = plan_.block_count();
    work_.tiles = copy_of(plan_.tiles);
    work_.blocks = copy_of(plan_.blocks);
    work_.edges = copy_of(plan_.edges);
    work_.gain = copy_of(plan_.gain);
    work_.offset = copy_of(plan_.offset);
    work_.reference = copy_of(plan_.reference);
    std::vector<RingView> rings;
    for (const Ring& ring : setup.rings) {
      const std::size_t stride = Ring::stride_for(ring.shape());
      void* first = device_->share(ring.values(0), stride * Ring::kSlots);
      rings.push_back({static_cast<std::byte*>(first), stride});
    }
    work_.rings = copy_of(rings);
  }

  // Both banks are there from the start: a later allocation could wait for the resident kernel.
  void lay_out_state() {
    const std::size_t rows = std::size_t(work_.panels) * kPanelRows;
    const auto matrix = [&](int columns) {
      return MatrixView{allocate<std::byte>(rows * columns * size_of(work_.precision)),
                        allocate<float>(rows), columns};
    };
    for (Bank& bank : work_.banks) bank = {matrix(plan_.columns()), matrix(plan_.feedback.size())};
    work_.shape = allocate<float>(plan_.feedback.size());
    work_.slopes = allocate<float>(plan_.columns());
    work_.partials = allocate<float>(std::size_t(work_.panels) * kPartials);
    work_.feedback_sums = allocate<float>(rows);
    work_.flags = allocate<Flags>(1);
    work_.tiles_done = allocate<Flag>(plan_.block_count());
    work_.mailbox = share<Mailbox>(mailbox_);
    work_.host_shape = share<float>(shape_);
    work_.host_slopes = share<float>(slopes_);
    work_.host_sums = share<float>(sums_);
  }

  const Plan& plan_;
  Mode mode_;
  Nanoseconds patience_;
  Buffer mailbox_, shape_, slopes_, sums_;
  std::unique_ptr<Device> device_;  // After the buffers, so that it lets go of them first.
  Work work_{};
  Ticket ticket_;
  bool running_ = false;
  Fault fault_;
};

}  // namespace

EngineOrFault make_gpu_engine(const EngineSetup& setup, OpenedDevice opened, Mode mode) {
  if (opened.fault) return {nullptr, opened.fault};
  auto engine = std::make_unique<GpuEngine>(setup, std::move(opened.device), mode);
  if (Fault fault = engine->start()) return {nullptr, fault};
  return {std::move(engine), {}};
}

}  // namespace davit::rtc::gpu
