#pragma once

#include "files/file.h"
#include "pippin/feature.h"

namespace pippin::cli {

/// Whether the name ends as a PNG's or a JPEG's does.
bool is_picture_name(const std::string& path);

/// Reads a PNG or a JPEG, whatever its name, as upright gray or RGB without alpha.
Image read_picture(const InputFile& file);

/// Writes a JPEG if the file's name says so, else a PNG.
void write_picture(const Image& image, OutputFile& file);

}  // namespace pippin::cli
