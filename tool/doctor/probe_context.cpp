#include "tool/doctor/probe_context.h"

#include "runtime/cpu_engine.h"
#include "runtime/npu/npu_engine.h"
#include "runtime/stats.h"

namespace hexatile::tool::doctor {

npu::Driver& ProbeContext::driver() {
  if (!driver_) driver_ = must(npu::load_driver(settings_));
  return *driver_;
}

const npu::Capabilities& ProbeContext::capabilities() {
  if (!capabilities_) capabilities_ = npu::query_capabilities(driver());
  return *capabilities_;
}

npu::SessionOptions ProbeContext::options(Unit unit) {
  return {.library_version = npu::library_version_for(capabilities().hexagon_version),
          .vector_units = capabilities().vector_units,
          .timeout = driver().timeout(settings_),
          .use_queue = use_queue_,
          .use_hmx = unit != Unit::kHvx};
}

std::unique_ptr<npu::Session> ProbeContext::open_session(npu::SessionOptions options) {
  return must(npu::Session::open(driver(), options));
}

Npu ProbeContext::open(const npu::SessionOptions& options, Unit unit) {
  std::unique_ptr<npu::Session> session = open_session(options);
  npu::Session* kept = session.get();
  return {kept, npu::npu_engine_for_session(settings_, driver(), std::move(session),
                                            {unit != Unit::kIntegerHmx, unit == Unit::kIntegerHmx})};
}

Finding ProbeContext::check(const TestGraph& graph, runtime::Engine& engine, uint32_t rounds) {
  const double difference = must(graph.compare(engine, *must(runtime::open_cpu_engine(settings_)), rounds));
  return {
      .detail = difference == 0 ? "the same as the CPU" : fmt::format("within {:.1e} of the CPU", difference),
      .figures = {{"difference", difference}}};
}

Finding ProbeContext::check(const TestGraph& graph, Unit unit, uint32_t rounds) {
  using runtime::stats::value;
  if (unit == Unit::kIntegerHmx && options(unit).library_version < device::kFirstIntegerHmxVersion)
    return {Verdict::kSkipped, "only for v73 on"};
  Finding finding = check(graph, *open(options(unit), unit).engine, rounds);
  // An HVX session has HMX turned off, so only an HMX session can use the wrong unit.
  if (unit != Unit::kHvx && value("matmuls.hvx") + (unit == Unit::kHmx ? value("attentions.hvx") : 0) != 0)
    throw std::runtime_error("the work went to HVX, so HMX was not tested");
  return finding;
}

Finding ProbeContext::timed(Finding finding) const {
  if (is_simulated()) finding.detail += " (by the simulator's clock: no measurement of a chip)";
  return finding;
}

Probe comparison_probe(std::string name, std::string need, std::string question, std::string fix, Unit unit,
                       std::function<void(TestGraph&)> build) {
  return {std::move(name),
          {std::move(need)},
          std::move(question),
          std::move(fix),
          [unit, build = std::move(build)](ProbeContext& ctx) {
            TestGraph graph;
            build(graph);
            return ctx.check(graph, unit);
          }};
}

void add_matmul(TestGraph& graph, const TestGraph::View& weights, uint32_t tokens, float tolerance,
                TestGraph::Pattern inputs) {
  using wire::Matmul;
  graph.add(wire::Op::kMatmul, Matmul{},
            {{Matmul::kOut, graph.output(Type::kF32, {weights.shape[1], tokens}, tolerance)},
             {Matmul::kWeights, weights},
             {Matmul::kInput, graph.input(Type::kF32, {weights.shape[0], tokens}, std::move(inputs))}});
}

TestGraph chain_of(uint32_t commands) {
  using wire::Binary;
  constexpr TestGraph::Shape kShape = {64};
  TestGraph graph;
  const TestGraph::View step = graph.input(Type::kF32, kShape);
  const TestGraph::View sum = graph.output(Type::kF32, kShape, 1e-4F);
  for (uint32_t i = 0; i < commands; ++i) {
    graph.add(wire::Op::kBinary, Binary{Binary::Kind::kAdd},
              {{Binary::kOut, sum}, {Binary::kLeft, i == 0 ? step : sum}, {Binary::kRight, step}});
  }
  return graph;
}

}  // namespace hexatile::tool::doctor
