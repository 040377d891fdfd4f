#pragma once

#include <stdexcept>

#include "pippin/export.h"

namespace pippin {

/// The base of every exception that pippin throws.
class PIPPIN_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The model is missing, damaged or contradicts itself.
class PIPPIN_API ModelError : public Error {
 public:
  using Error::Error;
};

/// The model is sound, but holds something that pippin can't run.
class PIPPIN_API UnsupportedError : public ModelError {
 public:
  using ModelError::ModelError;
};

/// An input, an output buffer or an option doesn't suit the model.
class PIPPIN_API InputError : public Error {
 public:
  using Error::Error;
};

/// An input is missing, or the model has no feature of a given name.
class PIPPIN_API FeatureNameError : public InputError {
 public:
  using InputError::InputError;
};

/// The memory budget can't be met, or the system refused an allocation.
class PIPPIN_API MemoryError : public Error {
 public:
  using Error::Error;
};

/// A GPU or its driver failed or is missing.
class PIPPIN_API DeviceError : public Error {
 public:
  using Error::Error;
};

/// The progress callback stopped the prediction.
class PIPPIN_API Cancelled : public Error {
 public:
  using Error::Error;
};

}  // namespace pippin
