// A batched matrix product on buffers that are bound once, run with a completion handler.

#include <pippin/pippin.h>

#include <algorithm>
#include <iostream>

int main() try {
  const pippin::Shape shape{64, 128, 128};
  pippin::GraphBuilder graph;
  const pippin::Value left = graph.input("a", shape);
  const pippin::Value right = graph.input("b", shape);
  graph.output("c", graph.matmul(left, right));
  const pippin::Model model = graph.build();

  // Array::wrap would use memory that the program has already.
  const auto a = pippin::Array::empty(pippin::DType::float32, shape);
  const auto b = pippin::Array::empty(pippin::DType::float32, shape);
  const auto c = pippin::Array::empty(pippin::DType::float32, shape);
  pippin::Session session = model.session();
  session.bind({{"a", a}, {"b", b}}, {{"c", c}});

  std::fill_n(b.as<float>(), shape.elements(), 0.5F);
  for (const float value : {1.0F, 2.0F, 3.0F}) {
    std::fill_n(a.as<float>(), shape.elements(), value);
    std::exception_ptr failure;
    session.predict_async([&](const pippin::Features& outputs, const std::exception_ptr& error) {
      failure = error;
      if (error) return;
      const auto& result = std::get<pippin::Array>(outputs.at("c"));
      std::cout << "c[0] = " << result.as<float>()[0] << ", in "
                << (result.data == c.data ? "the bound" : "another") << " buffer\n";
    });
    session.wait();
    if (failure) std::rethrow_exception(failure);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
