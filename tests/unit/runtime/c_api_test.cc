#include "pippin/c_api.h"

#include <gmock/gmock.h>

#include "runtime/heap.h"
#include "runtime/models.h"

namespace pippin::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StrEq;

class CApi : public testing::Test {
 protected:
  void SetUp() override {
    pippin_options* options = nullptr;
    ASSERT_EQ(pippin_options_create(&options), PIPPIN_OK);
    ASSERT_EQ(pippin_options_set(options, "memory_budget", "10MB"), PIPPIN_OK);
    ASSERT_EQ(pippin_model_load(ReluFile({"cat", "dog"}).path.c_str(), options, &model), PIPPIN_OK);
    pippin_options_destroy(options);
    ASSERT_EQ(pippin_session_create(model, &session), PIPPIN_OK);
    ASSERT_EQ(pippin_features_create(&inputs), PIPPIN_OK);
    ASSERT_EQ(pippin_features_create(&outputs), PIPPIN_OK);
    ASSERT_EQ(pippin_features_set(inputs, "x", &x), PIPPIN_OK);
  }

  void TearDown() override {
    pippin_model_destroy(model);
    pippin_session_destroy(session);
    pippin_features_destroy(inputs);
    pippin_features_destroy(outputs);
  }

  pippin_model* model = nullptr;
  pippin_session* session = nullptr;
  pippin_features* inputs = nullptr;
  pippin_features* outputs = nullptr;
  std::array<double, 2> values{0.25, 0.75};
  pippin_feature x{.kind = PIPPIN_ARRAY, .array = {values.data(), PIPPIN_FLOAT64, 1, {2}}};
};

TEST_F(CApi, Classifies) {
  ASSERT_EQ(pippin_session_predict(session, inputs, outputs, nullptr), PIPPIN_OK);
  pippin_feature label;
  pippin_feature scores;
  ASSERT_EQ(pippin_features_get(outputs, "label", &label), PIPPIN_OK);
  ASSERT_EQ(pippin_features_get(outputs, "scores", &scores), PIPPIN_OK);
  EXPECT_STREQ(label.string, "dog");
  const pippin_list& keys = scores.dictionary.keys;
  EXPECT_THAT(std::vector(keys.strings, keys.strings + keys.count),
              ElementsAre(StrEq("cat"), StrEq("dog")));
  EXPECT_EQ(scores.dictionary.values[1], 0.75);
}

TEST_F(CApi, DescribesTheModelAndItsPlan) {
  ASSERT_EQ(pippin_model_feature_count(model, PIPPIN_OUTPUTS), 2);
  pippin_feature_info info;
  ASSERT_EQ(pippin_model_feature(model, PIPPIN_INPUTS, 0, &info), PIPPIN_OK);
  EXPECT_STREQ(info.name, "x");
  EXPECT_STREQ(info.type, "float32 array (2)");
  EXPECT_EQ(info.shape[0], 2);
  const char* json = nullptr;
  ASSERT_EQ(pippin_model_plan(model, inputs, nullptr, &json), PIPPIN_OK);
  EXPECT_THAT(json, HasSubstr("\"relu\""));
}

TEST_F(CApi, AsyncPredictionsAllocateNothing) {
  int successes = 0;
  const auto predict = [&] {
    pippin_features_set(inputs, "x", &x);
    const auto done = [](pippin_status status, void* count) {
      *static_cast<int*>(count) += status == PIPPIN_OK;
    };
    pippin_session_predict_async(session, inputs, outputs, nullptr, done, &successes);
    pippin_session_wait(session);
  };
  predict();
  const int64_t before = allocation_count();
  predict();
  EXPECT_EQ(allocation_count(), before);
  EXPECT_EQ(successes, 2);
}

TEST_F(CApi, FailuresAreStatusesWithACause) {
  pippin_model* missing = model;
  EXPECT_EQ(pippin_model_load("absent.mlmodel", nullptr, &missing), PIPPIN_MODEL_ERROR);
  EXPECT_EQ(missing, nullptr);
  EXPECT_THAT(pippin_last_error(), HasSubstr("absent.mlmodel"));
  EXPECT_EQ(pippin_session_predict(session, nullptr, outputs, nullptr), PIPPIN_INPUT_ERROR);

  const pippin_predict_options cancel{.progress = [](double, void*) { return 0; }};
  EXPECT_EQ(pippin_session_predict(session, inputs, outputs, &cancel), PIPPIN_CANCELLED);

  x.array.shape[0] = 1;
  ASSERT_EQ(pippin_features_set(inputs, "x", &x), PIPPIN_OK);
  EXPECT_EQ(pippin_session_predict(session, inputs, outputs, nullptr), PIPPIN_INPUT_ERROR);
  EXPECT_THAT(pippin_last_error(), HasSubstr("(2), got the shape (1)"));
  x.array.rank = 9;
  EXPECT_EQ(pippin_features_set(inputs, "x", &x), PIPPIN_INPUT_ERROR);
}

TEST_F(CApi, ListsAreCopied) {
  std::string word = "one";
  const char* text = word.c_str();
  const double count = 3;
  const pippin_feature counts{.kind = PIPPIN_DICTIONARY, .dictionary = {{1, &text}, &count}};
  ASSERT_EQ(pippin_features_set(inputs, "counts", &counts), PIPPIN_OK);
  word[0] = '!';
  pippin_feature held;
  ASSERT_EQ(pippin_features_get(inputs, "counts", &held), PIPPIN_OK);
  EXPECT_STREQ(held.dictionary.keys.strings[0], "one");
  EXPECT_EQ(held.dictionary.values[0], 3);
}

}  // namespace
}  // namespace pippin::test
