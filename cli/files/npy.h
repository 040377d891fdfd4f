#pragma once

#include "files/file.h"
#include "pippin/feature.h"

namespace pippin::cli {

inline constexpr int kNpyFirstByte = 0x93;

Array read_npy(const InputFile& file);
void write_npy(const ArrayView& array, OutputFile& file);

}  // namespace pippin::cli
