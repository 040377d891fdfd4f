#include <gmock/gmock.h>

#include <fstream>
#include <thread>

#include "gpu/driver/cache.h"
#include "gpu/driver/open.h"
#include "gpu/harness.h"
#include "pippin/error.h"

namespace pippin::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Cache : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(folder); }
  fs::path entry() const { return fs::directory_iterator(folder)->path(); }

  fs::path folder = fs::path(testing::TempDir()) / ("pippin-cache-" + std::to_string(getpid()));
  gpu::KernelCache cache{folder};
};

TEST_F(Cache, ADamagedEntryIsAbsentUntilStoredAgain) {
  cache.store("key", "binary");
  EXPECT_EQ(cache.find("key"), "binary");
  EXPECT_FALSE(cache.find("other"));
  std::fstream(entry()).seekp(-1, std::ios::end).put('!');
  EXPECT_FALSE(cache.find("key"));
  fs::resize_file(entry(), 5);
  EXPECT_FALSE(cache.find("key"));
  cache.store("key", "binary");
  EXPECT_EQ(cache.find("key"), "binary");
}

TEST_F(Cache, ReadersNeverSeeAPartOfAnEntry) {
  const std::string binary(100000, 'x');
  cache.store("key", binary);
  const std::jthread writer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) cache.store("key", binary);
  });
  for (int i = 0; i < 200; ++i) ASSERT_TRUE(cache.find("key") == binary);
}

TEST_F(Cache, TrimmingKeepsWhatWasUsedLast) {
  cache.store("old", std::string(1000, 'x'));
  fs::last_write_time(entry(), fs::file_time_type::clock::now() - std::chrono::hours(1));
  cache.store("new", std::string(1000, 'x'));
  cache.trim(1500);
  EXPECT_FALSE(cache.find("old"));
  EXPECT_TRUE(cache.find("new"));
}

TEST_F(Cache, AFolderThatCannotBeMadeOnlyCostsTime) {
  std::ofstream(folder) << "a file";
  cache.store("key", "binary");
  EXPECT_FALSE(cache.find("key"));
}

TEST(Devices, AWrongIdSaysWhatThereIs) {
  const std::string driver = gpu_id().substr(0, gpu_id().find(':'));
  EXPECT_THAT([&] { gpu::open_device(driver + ":99"); },
              ThrowsMessage<DeviceError>(HasSubstr(driver + ":0")));
  EXPECT_THROW(gpu::open_device("metal:0"), InputError);
}

TEST(Devices, AFullCardIsAnErrorAndTheProcessGoesOn) {
  EXPECT_THROW(gpu_context().allocate(int64_t{1} << 45), MemoryError);
  RandomBuilder b;
  const graph::ValueId y = ops::add(b, b.floats({5}), 1.0);
  EXPECT_TRUE(agrees(b, y));
}

}  // namespace
}  // namespace pippin::test
