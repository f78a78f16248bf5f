// How a worker tells a dead host from a busy peer.
#include "ckpt/worker/link.h"

#include <gmock/gmock.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <future>

#include "ckpt/worker/mesh.h"
#include "tests/support/scratch.h"

namespace davit::ckpt::testing {
namespace {

TEST(WorkerLink, SetsNoTimeLimitOnAPeerThatDoesNotRead) {
  const MeshListener listener = test::must(MeshListener::open("127.0.0.1"));
  sockaddr_in address{};
  socklen_t length = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  ASSERT_EQ(::getsockname(listener.socket.get(), generic, &length), 0);
  Fd calling(::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
  ASSERT_TRUE(::connect(calling.get(), generic, length) == 0 || errno == EINPROGRESS);
  const Instant deadline = now() + 1min;
  test::must(await_event(listener.socket.get(), POLLIN, deadline));
  const std::string key(32, 'k');
  auto answered = std::async(std::launch::async, [&] {
    Fd called(::accept4(listener.socket.get(), nullptr, nullptr, SOCK_NONBLOCK));
    return Link::secure(std::move(called), Link::Role::callee, key, deadline);
  });
  const auto link = test::must(Link::secure(std::move(calling), Link::Role::caller, key, deadline));
  const auto busy = test::must(answered.get());

  std::string bytes(64 << 20, 'x');
  link->queue_send(bytes);
  EXPECT_EQ(test::must(link->advance()), POLLOUT);
  EXPECT_TRUE(link->check_peer());
  int limit = -1;
  length = sizeof limit;
  ASSERT_EQ(::getsockopt(link->descriptor(), IPPROTO_TCP, TCP_USER_TIMEOUT, &limit, &length), 0);
  EXPECT_EQ(limit, 0);
}

TEST(WorkerLink, AHostIsDeadOnlyIfItLeavesTriesUnanswered) {
  struct Case {
    const char* story;
    std::uint8_t probes, retransmits;
    unsigned seconds_since_sent, seconds_since_answer;
    bool dead;
  };
  for (const Case& one :
       std::initializer_list<Case>{{"busy for an hour, between two probes", 0, 0, 3600, 119, false},
                                   {"busy, with a probe on its way", 1, 0, 3600, 120, false},
                                   {"busy, and one probe was lost", 2, 0, 3600, 240, false},
                                   {"busy, and refusing what is sent again", 0, 9, 100, 99, false},
                                   {"busy, with data on its way again", 0, 9, 0, 120, false},
                                   {"a short outage", 0, 7, 5, 30, false},
                                   {"died with data in flight", 0, 8, 10, 61, true},
                                   {"died while busy", 3, 0, 3600, 360, true}}) {
    tcp_info info{};
    info.tcpi_probes = one.probes;
    info.tcpi_retransmits = one.retransmits;
    info.tcpi_last_data_sent = one.seconds_since_sent * 1000;
    info.tcpi_last_ack_recv = one.seconds_since_answer * 1000;
    EXPECT_EQ(host_is_dead(info), one.dead) << one.story;
  }
}

}  // namespace
}  // namespace davit::ckpt::testing
