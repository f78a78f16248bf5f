#include "rtc/gpu/gpu_engine.h"

#include <algorithm>
#include <array>
#include <utility>

#include "rtc/gpu/resident.h"

namespace davit::rtc::gpu {
namespace {

static_assert(Ring::kSlots <= 8, "a Ticket has three bits for the slot");

// About so many groups must multiply at once to fill the memory bus.
constexpr int kBusyGroups = 400;

// It depends on the plan alone, so that the bits are the same on any GPU. Each slice has at least
// one run of a block's columns.
int slices_for(const Plan& plan) {
  const int most = std::max(plan.columns() / plan.block_count() / kColumnLanes, 1);
  return std::clamp(kBusyGroups / panels_for(plan.actuators), 1, std::min(most, 16));
}

// All that a kernel can reach.
struct Resources {
  Buffer mailbox, shape, slopes, flux, sums;
  std::unique_ptr<Device> device;  // After the buffers, so that it lets go of them first.
  Resources* abandoned_before = nullptr;
};

class GpuEngine final : public Engine {
 public:
  GpuEngine(const EngineSetup& setup, std::unique_ptr<Device> device, Mode mode)
      : plan_(setup.plan),
        mode_(mode),
        patience_(setup.patience),
        timeout_(setup.timeout),
        rows_(std::size_t(panels_for(plan_.actuators)) * kPanelRows),
        host_(std::make_unique<Resources>(
            Resources{Buffer(sizeof(Mailbox)), Buffer(sizeof(float) * (plan_.feedback.size() + 1)),
                      Buffer(sizeof(float) * plan_.columns()),
                      Buffer(sizeof(float) * (plan_.subapertures + 1)),
                      Buffer(sizeof(float) * rows_ * slices_for(plan_)), std::move(device)})),
        device_(host_->device.get()),
        id_(device_->id()),
        sums_(plan_.actuators) {
    lay_out_tables(setup);
    lay_out_state();
  }

  // To free anything would wait for a hung kernel, so that is left to the end of the process.
  ~GpuEngine() override {
    posted().store(Ticket::kStop, std::memory_order_release);
    if (await_gpu([&] { return device_->idle(); })) return;
    static std::atomic<Resources*> abandoned;
    Resources* own = host_.release();
    own->abandoned_before = abandoned.exchange(own);
  }

  Fault start() {
    if (plan_.block_count() > Ticket::kMostBlocks) return "the sensors have too many blocks";
    if (mode_ == Mode::plain) return device_->fault();
    waiting_groups_ =
        std::min(device_->resident_groups(), 2 * units_of(work_) + work_.tile_count + 3);
    if (Fault fault = device_->fault()) return fault;
    return waiting_groups_ < kFewestGroups ? Fault("no kernel may stay on this GPU") : Fault();
  }

  // The kernel starts after the first load, which so has the GPU and the bus to itself.
  Fault load(int bank, const Folded& folded) override {
    const Bank& to = work_.banks[bank];
    const Packed& r = folded.reconstructor;
    const Packed& e = folded.feedback;
    if (r.precision != work_.precision || folded.bytes() > dense_r_.bytes() + dense_e_.bytes())
      return "the matrices do not fit the GPU's bank";
    std::byte* memory = memory_[bank];
    upload(r, memory, to.compressed_reconstructor, r_coefficients_);
    upload(e, memory + r.bytes(), to.compressed_feedback, e_coefficients_);
    upload(folded.calibration.gain, to.gain);
    upload(folded.calibration.offset, to.offset);
    upload(folded.calibration.reference, to.reference);
    orders_[bank] = {0, bank, e.columns > 0, folded.compressed()};
    actuator_of_[bank] = folded.actuator_of;
    if (waiting_groups_ > 0) device_->start_resident(work_, std::exchange(waiting_groups_, 0));
    return device_->fault();
  }

  void begin(int bank, std::span<const float> shape) override {
    // Plain launches of a cut frame just stop coming.
    if (running_ && mode_ == Mode::resident) {
      ticket_.blocks = plan_.block_count();
      ticket_.cut = true;
      post();
      finish();
    }
    if (fault_) return;
    std::ranges::copy(shape.subspan(plan_.feedback.first, plan_.feedback.size()),
                      host_->shape.as<float>());
    ticket_ = {ticket_.frame + 1, 0, orders_[bank]};
    running_ = true;
    if (mode_ == Mode::resident) return post();
    if (!ticket_.order.feeds_back) return;
    device_->launch(work_, {Launch::shape, ticket_.order, {}}, 1);
    launch_projection({});
    device_->launch(work_, {Launch::feedback, ticket_.order, {}}, units_of(work_));
  }

  void advance(int slot, int blocks) override {
    if (blocks <= ticket_.blocks || fault_) return;
    const Range fresh{ticket_.blocks, blocks};
    ticket_.blocks = blocks;
    ticket_.order.slot = slot;
    if (mode_ == Mode::resident) return post();
    const int tiles = plan_.blocks[blocks - 1].tiles.end - plan_.blocks[fresh.first].tiles.first;
    device_->launch(work_, {Launch::slopes, ticket_.order, fresh}, tiles);
    launch_projection(fresh);
    device_->launch(work_, {Launch::reconstruction, ticket_.order, fresh}, units_of(work_) + 1);
  }

  bool finish() override {
    running_ = false;
    if (fault_) return false;
    const std::atomic_ref finished(host_->mailbox.as<Mailbox>()->finished);
    const bool answered = await_gpu([&] {
      return mode_ == Mode::plain ? device_->idle()
                                  : finished.load(std::memory_order_acquire) >= ticket_.frame;
    });
    if (!answered || mode_ == Mode::plain) fault_ = device_->fault();
    if (!answered && !fault_) fault_ = "the GPU does not answer";
    if (fault_) return false;
    float* sums = host_->sums.as<float>();
    for (int slice = 1; slice < work_.slices; ++slice) {
      std::transform(sums, sums + rows_, sums + slice * rows_, sums, std::plus());
    }
    for (const int actuator : actuator_of_[ticket_.order.bank]) sums_[actuator] = *sums++;
    return true;
  }

  std::string fault() const override { return fault_.value_or(""); }
  std::string device_id() const override { return id_; }

  std::span<const float> sums() const override { return sums_; }
  std::span<const float> slopes() const override {
    return {host_->slopes.as<float>(), std::size_t(plan_.columns())};
  }
  std::span<const float> flux() const override {
    return {host_->flux.as<float>(), std::size_t(plan_.subapertures)};
  }

 private:
  std::atomic_ref<Flag> posted() const {
    return std::atomic_ref(host_->mailbox.as<Mailbox>()->posted);
  }
  void post() const { posted().store(ticket_.flag(), std::memory_order_release); }

  void launch_projection(Range blocks) {
    if (ticket_.order.compressed)
      device_->launch(work_, {Launch::projection, ticket_.order, blocks}, units_of(work_));
  }

  // The clock is read first, so that a host that stalls this thread does not blame the GPU.
  template <class Done>
  bool await_gpu(const Done& done) const {
    for (Backoff backoff(patience_);; backoff.pause()) {
      const bool overdue = backoff.waited() > timeout_;
      if (done()) return true;
      if (overdue) return false;
    }
  }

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
  void upload(const std::vector<float>& from, float* to) {
    if (!from.empty()) device_->upload(to, from.data(), from.size() * sizeof(float));
  }

  // The matrix's tables, as the GPU finds them at `place`.
  static Packed placed_at(const PackedShape& shape, std::byte* place) {
    return {shape, std::shared_ptr<std::byte>(std::shared_ptr<void>(), place)};
  }

  void upload(const Packed& from, std::byte* to, CompressedView* view, float* coefficients) {
    if (device_->fault()) return;
    device_->upload(to, from.memory.get(), from.bytes());
    const Packed there = placed_at(from, to);
    const CompressedView places{there.stages.data(), there.slabs.data(),  there.sources.data(),
                                there.scales.data(), there.values.data(), coefficients};
    device_->upload(view, &places, sizeof places);
  }

  void lay_out_tables(const EngineSetup& setup) {
    work_.precision = setup.precision;
    work_.pixel_type = plan_.pixel_type;
    work_.panels = panels_for(plan_.actuators);
    work_.slices = slices_for(plan_);
    work_.tile_count = static_cast<int>(plan_.tiles.size());
    work_.block_count = plan_.block_count();
    work_.tiles = copy_of(plan_.tiles);
    work_.blocks = copy_of(plan_.blocks);
    work_.edges = copy_of(plan_.edges);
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
    dense_r_ = {work_.precision, plan_.actuators, plan_.columns()};
    dense_e_ = {work_.precision, plan_.actuators, plan_.feedback.size()};
    const auto matrix = [](const PackedShape& shape, std::byte* place) {
      const Packed there = placed_at(shape, place);
      return MatrixView{there.values.data(), there.scales.data(), there.strip_scales.data(),
                        shape.columns};
    };
    const std::size_t pixels = plan_.calibration.gain.size();
    for (const int bank : {0, 1}) {
      std::byte* memory = memory_[bank] = allocate<std::byte>(dense_r_.bytes() + dense_e_.bytes());
      if (memory == nullptr) return;
      work_.banks[bank] = {
          matrix(dense_r_, memory),        matrix(dense_e_, memory + dense_r_.bytes()),
          allocate<CompressedView>(1),     allocate<CompressedView>(1),
          allocate<float>(pixels),         allocate<float>(pixels),
          allocate<float>(plan_.columns())};
    }
    r_coefficients_ = allocate<float>(most_coefficients(plan_.actuators, dense_r_.columns));
    e_coefficients_ = allocate<float>(most_coefficients(plan_.actuators, dense_e_.columns));
    work_.projected = allocate<Flag>(units_of(work_));
    work_.shape = allocate<float>(plan_.feedback.size());
    work_.slopes = allocate<float>(plan_.columns());
    work_.flux = allocate<float>(plan_.subapertures);
    work_.partials = allocate<float>(std::size_t(units_of(work_)) * kPartials);
    work_.feedback_sums = allocate<float>(rows_ * work_.slices);
    work_.flags = allocate<Flags>(1);
    work_.tiles_done = allocate<Flag>(plan_.block_count());
    work_.mailbox = share<Mailbox>(host_->mailbox);
    work_.host_shape = share<float>(host_->shape);
    work_.host_slopes = share<float>(host_->slopes);
    work_.host_flux = share<float>(host_->flux);
    work_.host_sums = share<float>(host_->sums);
  }

  const Plan& plan_;
  Mode mode_;
  Nanoseconds patience_, timeout_;
  std::size_t rows_;
  std::unique_ptr<Resources> host_;
  Device* device_;
  std::string id_;
  Work work_{};
  int waiting_groups_ = 0;             // Of a resident kernel that has yet to start.
  PackedShape dense_r_{}, dense_e_{};  // A bank has room for these.
  float* r_coefficients_ = nullptr;
  float* e_coefficients_ = nullptr;
  // By bank.
  std::array<std::byte*, 2> memory_{};
  std::array<FrameOrder, 2> orders_{};
  std::array<std::vector<int>, 2> actuator_of_;
  std::vector<float> sums_;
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
