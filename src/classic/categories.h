#pragma once

#include "classic/columns.h"

// Transforms that look strings or integers up in a list. Where the output is declared as a
// dictionary, it holds just the positions that are set.
namespace pippin::classic {

/// An unknown category gives zeros, or with `must_know` throws `InputError`.
Procedure one_hot_encoder(const Vocabulary& categories, bool must_know, const graph::Stage& stage);

/// Puts each value of a dictionary at its key's position. Other keys are left out.
Procedure dictionary_vectorizer(const Vocabulary& keys, const graph::Stage& stage);

/// Maps a value, or each item of a sequence. `to` may have one more item than `from`, for all that
/// is unknown.
Procedure categorical_mapping(const Vocabulary& from, Sequence to, const graph::Stage& stage);

}  // namespace pippin::classic
