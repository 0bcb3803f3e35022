#pragma once

#include <string>

#include "tool/detect/catalog.h"
#include "tool/json.h"

namespace hexatile::tool::detect {

// `model` is a line on whether a model fits, or empty.
std::string text_report(const Hardware& hardware, const Recommendation& recommendation,
                        const std::string& model);
// The document of docs/detect.schema.json, without the fields for a model.
Json json_report(const Hardware& hardware, const Recommendation& recommendation);

}  // namespace hexatile::tool::detect
