#pragma once

#define PIPPIN_API __attribute__((visibility("default")))
