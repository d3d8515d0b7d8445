// These calls of DuckDB's throw when its memory is used up, and an exception that reached Go would end the process.

#include <cstdint>

extern "C" {

void duckdb_unsafe_vector_assign_string_element_len(void *vector, uint64_t index, const char *text, uint64_t length);
void duckdb_vector_ensure_validity_writable(void *vector);
void duckdb_vector_copy_sel(void *from, void *to, void *selection, uint64_t count, uint64_t from_offset, uint64_t to_offset);
int duckdb_list_vector_reserve(void *vector, uint64_t capacity);

bool freshet_assign_string(void *vector, uint64_t index, const char *text, uint64_t length) try {
  duckdb_unsafe_vector_assign_string_element_len(vector, index, text, length);
  return true;
} catch (...) {
  return false;
}

bool freshet_allow_nulls(void *vector) try {
  duckdb_vector_ensure_validity_writable(vector);
  return true;
} catch (...) {
  return false;
}

bool freshet_copy(void *from, void *to, void *selection, uint64_t count) try {
  duckdb_vector_copy_sel(from, to, selection, count, 0, 0);
  return true;
} catch (...) {
  return false;
}

bool freshet_reserve_list(void *vector, uint64_t capacity) try {
  return duckdb_list_vector_reserve(vector, capacity) == 0;
} catch (...) {
  return false;
}
}
