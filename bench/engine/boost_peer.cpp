#include "boost_peer.h"

#if __has_include(<boost/geometry.hpp>)

#define BOOST_ALLOW_DEPRECATED_HEADERS
#include <vector>

#include <boost/geometry.hpp>
#include <boost/iterator/function_output_iterator.hpp>

namespace geometry = boost::geometry;
using Box = geometry::model::box<geometry::model::point<float, 2, geometry::cs::cartesian>>;
using Value = std::pair<Box, uint32_t>;

static geometry::index::rtree<Value, geometry::index::rstar<16>> tree;

static Box
to_box(const GgBox &box)
{
	return {{box.xlo, box.ylo}, {box.xhi, box.yhi}};
}

int
boost_build(const GgBox *boxes, uint32_t count)
{
	std::vector<Value> values;

	for (uint32_t i = 0; i < count; i++)
		values.emplace_back(to_box(boxes[i]), i);
	tree = decltype(tree)(values);
	return 1;
}

uint32_t
boost_search(const GgBox *probes, uint32_t count, uint64_t *pairs)
{
	uint32_t hits = 0;

	for (uint64_t i = 0; i < count; i++)
		tree.query(geometry::index::intersects(to_box(probes[i])),
				   boost::make_function_output_iterator(
					   [&](const Value &value) { pairs[hits++] = i << 32 | value.second; }));
	return hits;
}

#else

int
boost_build(const GgBox *, uint32_t)
{
	return 0;
}

uint32_t
boost_search(const GgBox *, uint32_t, uint64_t *)
{
	return 0;
}

#endif
