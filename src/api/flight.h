/* A computation that owns a marker, from its claim to its ending. */
#ifndef SEKALI_FLIGHT_H
#define SEKALI_FLIGHT_H

#include "cache/lookup.h"
#include "store/markers.h"
#include "upstream/upstream.h"

/* With all it needs of the lookup; NULL if memory runs out. Its clock starts now. */
sekali_flight *flight_new(const struct lookup *lookup, const struct ticket *ticket,
                          uint64_t version, bool verifies, const struct upstream_claim *claim);

#endif
