#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/status.h"

#ifdef _WIN32
#define HEXATILE_API __declspec(dllexport)
#else
#define HEXATILE_API __attribute__((visibility("default")))
#endif
#include "include/hexatile.h"

// The tables through which ggml drives a backend. No package installs their header, so their layout is
// stated here. Only this file and abi.cpp know how it differs between versions of ggml, and they find that
// out from the running ggml, not from its version number.
namespace hexatile::plugin {

// An optional entry that stays null.
using Unused = void (*)();

}  // namespace hexatile::plugin

struct ggml_backend_buffer_i {
  using Unused = hexatile::plugin::Unused;

  void (*free_buffer)(ggml_backend_buffer_t);
  void* (*get_base)(ggml_backend_buffer_t);
  ggml_status (*init_tensor)(ggml_backend_buffer_t, ggml_tensor*);
  void (*memset_tensor)(ggml_backend_buffer_t, ggml_tensor*, uint8_t value, size_t offset, size_t size);
  void (*set_tensor)(ggml_backend_buffer_t, ggml_tensor*, const void* data, size_t offset, size_t size);
  void (*get_tensor)(ggml_backend_buffer_t, const ggml_tensor*, void* data, size_t offset, size_t size);
  Unused set_tensor_2d, get_tensor_2d, cpy_tensor;
  void (*clear)(ggml_backend_buffer_t, uint8_t value);
  // ggml copies as many of these as it has: one up to 0.27, and four in 1.1.
  std::array<Unused, 22> later_entries;
};

// The entries and the device, at places that depend on the API's version: see make_buffer_type().
struct ggml_backend_buffer_type {
  std::array<uintptr_t, 10> words;
};

namespace hexatile::plugin {

using BufferTable = ggml_backend_buffer_i;

// What follows the table in a buffer.
struct BufferFields {
  ggml_backend_buffer_type_t type;
  void* context;
  size_t size;
  ggml_backend_buffer_usage usage;
};

struct BufferTypeTable {
  const char* (*get_name)(ggml_backend_buffer_type_t);
  ggml_backend_buffer_t (*alloc_buffer)(ggml_backend_buffer_type_t, size_t size);
  size_t (*get_alignment)(ggml_backend_buffer_type_t);
  size_t (*get_max_size)(ggml_backend_buffer_type_t);
};

struct BackendTable {
  const char* (*get_name)(ggml_backend_t);
  void (*free)(ggml_backend_t);
  Unused set_tensor_async, get_tensor_async, set_tensor_2d_async, get_tensor_2d_async, cpy_tensor_async;
  Unused synchronize;
  Unused graph_plan_create, graph_plan_free, graph_plan_update, graph_plan_compute;
  ggml_status (*graph_compute)(ggml_backend_t, ggml_cgraph*);
  Unused event_record, event_wait;
  void (*graph_optimize)(ggml_backend_t, ggml_cgraph*);  // later versions pass a third argument
};

struct DeviceTable {
  const char* (*get_name)(ggml_backend_dev_t);
  const char* (*get_description)(ggml_backend_dev_t);
  void (*get_memory)(ggml_backend_dev_t, size_t* free, size_t* total);
  enum ggml_backend_dev_type (*get_type)(ggml_backend_dev_t);
  void (*get_props)(ggml_backend_dev_t, ggml_backend_dev_props*);
  ggml_backend_t (*init_backend)(ggml_backend_dev_t, const char* params);
  ggml_backend_buffer_type_t (*get_buffer_type)(ggml_backend_dev_t);
  Unused get_host_buffer_type, buffer_from_host_ptr;
  bool (*supports_op)(ggml_backend_dev_t, const ggml_tensor*);
  bool (*supports_buft)(ggml_backend_dev_t, ggml_backend_buffer_type_t);
  Unused offload_op, event_new, event_free, event_synchronize;
};

struct RegistryTable {
  const char* (*get_name)(ggml_backend_reg_t);
  size_t (*get_device_count)(ggml_backend_reg_t);
  ggml_backend_dev_t (*get_device)(ggml_backend_reg_t, size_t index);
  void* (*get_proc_address)(ggml_backend_reg_t, const char* name);
};

// Whether the running ggml lays out its tables, buffers, tensors and graphs as this file expects.
Status check_layouts();

int api_version();
size_t buffer_table_bytes();
ggml_backend_buffer_type make_buffer_type(const BufferTypeTable& table, ggml_backend_dev_t device);

inline BufferFields& fields_of(ggml_backend_buffer_t buffer) {
  return *reinterpret_cast<BufferFields*>(reinterpret_cast<std::byte*>(buffer) + buffer_table_bytes());
}

inline bool has_table(ggml_backend_buffer_t buffer, const BufferTable& table) {
  return *reinterpret_cast<const decltype(table.free_buffer)*>(buffer) == table.free_buffer;
}

// Without this, llama.cpp reads each tensor into a buffer of its own before it passes the data to us.
void allow_mapped_files(ggml_backend_dev_props& props);

// Ops are known by name, because only GGML_OP_NONE has the same number in every ggml.
inline bool is_op(const ggml_tensor& tensor, std::string_view name) {
  return ggml_op_name(tensor.op) == name;
}

}  // namespace hexatile::plugin

struct ggml_backend {
  ggml_guid_t guid;
  hexatile::plugin::BackendTable table;
  ggml_backend_dev_t device;
  void* context;
};

struct ggml_backend_device {
  hexatile::plugin::DeviceTable table;
  ggml_backend_reg_t registry;
  void* context;
};

struct ggml_backend_reg {
  int api_version;
  hexatile::plugin::RegistryTable table;
  void* context;
};

struct ggml_cgraph {
  int capacity;
  int node_count;
  int leaf_count;
  ggml_tensor** nodes;
  ggml_tensor** gradients;
  ggml_tensor** gradient_sums;
  ggml_tensor** leaves;
  // An open-addressed set of tensors, and for each of its slots a count of uses. In one split of a graph, it
  // still holds the tensors of the whole graph.
  int32_t* use_counts;
  size_t slot_count;
  uint32_t* occupied_bits;
  ggml_tensor** slots;
  int order;
  uint64_t uid;

  std::span<ggml_tensor*> node_span() const { return {nodes, static_cast<size_t>(node_count)}; }
  bool is_occupied(size_t slot) const { return ((occupied_bits[slot / 32] >> (slot % 32)) & 1) != 0; }

  // How many nodes have this tensor as a source, or -1 if unknown.
  int uses_of(const ggml_tensor* tensor) const {
    if (use_counts == nullptr || slot_count == 0) return -1;
    size_t slot = (reinterpret_cast<uintptr_t>(tensor) >> 4) % slot_count;
    for (size_t tried = 0; tried < slot_count && is_occupied(slot); ++tried) {
      if (slots[slot] == tensor) return use_counts[slot];
      if (++slot == slot_count) slot = 0;
    }
    return -1;
  }
};
