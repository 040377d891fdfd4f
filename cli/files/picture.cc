#include "files/picture.h"

#include <jpeglib.h>
// jerror.h needs jpeglib.h first.
#include <jerror.h>
#include <libexif/exif-data.h>
#include <png.h>

#include <cstring>
#include <span>

#include "pixels.h"
#include "terminal.h"

// Both libraries want an error handler that does not return. Ours throw, and their frames have
// unwind tables, as all code has on the systems that pippin runs on.
namespace pippin::cli {
namespace {

constexpr int64_t kMaxPixels = 500'000'000;
constexpr int kJpegQuality = 95;
constexpr std::string_view kExifMark{"Exif\0\0", 6};

template <class Action>
struct AtExit {
  Action action;
  ~AtExit() { action(); }
};
template <class Action>
AtExit(Action) -> AtExit<Action>;

Image allocate(int channels, int64_t width, int64_t height) {
  if (width * height > kMaxPixels) {
    refuse("it has {}x{} pixels, and the limit is {} megapixels", width, height,
           kMaxPixels / 1'000'000);
  }
  return Image::empty(channels == 1 ? PixelFormat::gray : PixelFormat::rgb, width, height);
}

int orientation_in(std::string_view exif) {
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const uint8_t*>(exif.data()), exif.size()),
      exif_data_unref);
  const ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (!entry || entry->size < 2) return 1;
  return exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
}

void throw_png_error(png_structp /*png*/, png_const_charp message) {
  refuse("{}", std::string_view(message) == "Read Error" ? "it is truncated" : message);
}
void ignore_png_warning(png_structp /*png*/, png_const_charp /*message*/) {}

Image read_png(std::FILE* file) {
  png_structp png =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, throw_png_error, ignore_png_warning);
  png_infop info = png_create_info_struct(png);
  const AtExit destroy{[&] { png_destroy_read_struct(&png, &info, nullptr); }};
  if (!info) throw std::bad_alloc();
  png_init_io(png, file);
  png_read_info(png, info);
  png_set_expand(png);
  png_set_scale_16(png);
  png_set_strip_alpha(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);

  const Image image = allocate(png_get_channels(png, info), png_get_image_width(png, info),
                               png_get_image_height(png, info));
  for (int pass = 0; pass < passes; ++pass) {
    for (int64_t y = 0; y < image.height; ++y) png_read_row(png, row_at(image, y), nullptr);
  }
  png_read_end(png, info);

  png_uint_32 size = 0;
  png_bytep exif = nullptr;
  if (png_get_eXIf_1(png, info, &size, &exif) == 0) return image;
  return upright(image, orientation_in(std::string(kExifMark).append(exif, exif + size)));
}

void write_png(const Image& image, OutputFile& file) {
  png_structp png = png_create_write_struct(
      PNG_LIBPNG_VER_STRING, &file,
      [](png_structp failed, png_const_charp message) {
        refuse("can't write {}: {}", static_cast<OutputFile*>(png_get_error_ptr(failed))->path(),
               message);
      },
      ignore_png_warning);
  png_infop info = png_create_info_struct(png);
  const AtExit destroy{[&] { png_destroy_write_struct(&png, &info); }};
  if (!info) throw std::bad_alloc();
  png_set_write_fn(
      png, &file,
      [](png_structp writer, png_bytep data, size_t size) {
        static_cast<OutputFile*>(png_get_io_ptr(writer))
            ->write({reinterpret_cast<char*>(data), size});
      },
      [](png_structp /*writer*/) {});
  png_set_IHDR(png, info, image.width, image.height, 8,
               channels_of(image) == 1 ? PNG_COLOR_TYPE_GRAY : PNG_COLOR_TYPE_RGB,
               PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  // The defaults would often take longer than the prediction. 3 is zlib's run-length strategy.
  png_set_filter(png, PNG_FILTER_TYPE_BASE, PNG_FILTER_UP);
  png_set_compression_strategy(png, 3);
  png_write_info(png, info);
  std::vector<uint8_t> row;
  for (int64_t y = 0; y < image.height; ++y) png_write_row(png, plain_row(image, y, row));
  png_write_end(png, info);
}

void throw_jpeg_error(j_common_ptr jpeg) {
  if (jpeg->err->msg_code == JERR_FILE_WRITE)
    static_cast<OutputFile*>(jpeg->client_data)->refuse_with_errno();
  std::array<char, JMSG_LENGTH_MAX> message{};
  jpeg->err->format_message(jpeg, message.data());
  refuse("{}", message.data());
}

jpeg_error_mgr* throwing(jpeg_error_mgr& errors) {
  jpeg_std_error(&errors)->error_exit = throw_jpeg_error;
  // After these warnings libjpeg would make up the pixels that it lacks.
  errors.emit_message = [](j_common_ptr jpeg, int /*level*/) {
    const int code = jpeg->err->msg_code;
    if (code == JWRN_JPEG_EOF) refuse("it is truncated");
    if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC)
      throw_jpeg_error(jpeg);
  };
  return &errors;
}

/// JPEG files hold inks inverted, as Adobe's programs wrote them.
void inks_to_rgb(std::span<const uint8_t> inks, uint8_t* rgb) {
  for (size_t at = 0; at < inks.size(); at += 4) {
    for (int channel = 0; channel < 3; ++channel)
      *rgb++ = (inks[at + channel] * inks[at + 3] + 127) / 255;
  }
}

Image read_jpeg(std::FILE* file) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct jpeg{.err = throwing(errors)};
  const AtExit destroy{[&] { jpeg_destroy_decompress(&jpeg); }};
  jpeg_create_decompress(&jpeg);
  jpeg_stdio_src(&jpeg, file);
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xFFFF);
  jpeg_read_header(&jpeg, TRUE);
  const Image image = allocate(jpeg.num_components, jpeg.image_width, jpeg.image_height);
  jpeg_start_decompress(&jpeg);
  if (jpeg.output_components == 2 || jpeg.output_components > 4)
    refuse("it has {} channels", jpeg.output_components);

  std::vector<uint8_t> inks(jpeg.output_components == 4 ? 4 * image.width : 0);
  for (int64_t y = 0; y < image.height; ++y) {
    JSAMPROW row = inks.empty() ? row_at(image, y) : inks.data();
    jpeg_read_scanlines(&jpeg, &row, 1);
    inks_to_rgb(inks, row_at(image, y));
  }
  for (jpeg_saved_marker_ptr marker = jpeg.marker_list; marker; marker = marker->next) {
    const std::string_view content(reinterpret_cast<char*>(marker->data), marker->data_length);
    if (content.starts_with(kExifMark)) return upright(image, orientation_in(content));
  }
  return image;
}

void write_jpeg(const Image& image, OutputFile& file) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct jpeg{.err = throwing(errors), .client_data = &file};
  const AtExit destroy{[&] { jpeg_destroy_compress(&jpeg); }};
  jpeg_create_compress(&jpeg);
  jpeg_stdio_dest(&jpeg, file.get());
  jpeg.image_width = image.width;
  jpeg.image_height = image.height;
  jpeg.input_components = channels_of(image);
  jpeg.in_color_space = channels_of(image) == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, kJpegQuality, TRUE);
  jpeg_start_compress(&jpeg, TRUE);
  std::vector<uint8_t> buffer;
  for (int64_t y = 0; y < image.height; ++y) {
    JSAMPROW row = plain_row(image, y, buffer);
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
}

}  // namespace

bool is_picture_name(const std::string& path) {
  const std::string extension = extension_of(path);
  return extension == ".png" || extension == ".jpg" || extension == ".jpeg";
}

Image read_picture(const InputFile& file) {
  try {
    if (file.peek() == 0x89) return read_png(file.get());
    if (file.peek() == 0xFF) return read_jpeg(file.get());
    refuse("it is {}", file.peek() == EOF ? "empty" : "neither a PNG nor a JPEG");
  } catch (const InputError& error) {
    refuse("can't read the picture {}: {}", file.path(), error.what());
  }
}

void write_picture(const Image& image, OutputFile& file) {
  extension_of(file.path()).starts_with(".jp") ? write_jpeg(image, file) : write_png(image, file);
}

}  // namespace pippin::cli
