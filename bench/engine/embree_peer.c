#include "embree_peer.h"

#if __has_include(<embree3/rtcore.h>)

#include <embree3/rtcore.h>
#include <math.h>
#include <string.h>

static RTCScene scene;

bool
embree_build(const Triangle *triangles, uint32_t count)
{
	RTCDevice device = rtcNewDevice("threads=1");
	RTCGeometry mesh = rtcNewGeometry(device, RTC_GEOMETRY_TYPE_TRIANGLE);
	uint32_t *corners = rtcSetNewGeometryBuffer(mesh, RTC_BUFFER_TYPE_INDEX, 0, RTC_FORMAT_UINT3,
												sizeof(uint32_t[3]), count);

	for (uint32_t i = 0; i < 3 * count; i++)
		corners[i] = i;
	memcpy(rtcSetNewGeometryBuffer(mesh, RTC_BUFFER_TYPE_VERTEX, 0, RTC_FORMAT_FLOAT3,
								   sizeof(float[3]), 3 * (size_t) count),
		   triangles, count * sizeof(Triangle));
	rtcCommitGeometry(mesh);
	scene = rtcNewScene(device);
	rtcAttachGeometry(scene, mesh);
	rtcCommitScene(scene);
	return true;
}

void
embree_trace(const float origin[3], const float (*directions)[3], uint32_t count, uint32_t *hits)
{
	struct RTCIntersectContext context;

	rtcInitIntersectContext(&context);
	for (uint32_t i = 0; i < count; i++)
	{
		struct RTCRayHit one = {
			{origin[0], origin[1], origin[2], 0, directions[i][0], directions[i][1],
			 directions[i][2], 0, INFINITY, UINT32_MAX},
			{.primID = RTC_INVALID_GEOMETRY_ID, .geomID = RTC_INVALID_GEOMETRY_ID}};

		rtcIntersect1(scene, &context, &one);
		hits[i] = one.hit.primID;
	}
}

#else

bool
embree_build(const Triangle *triangles, uint32_t count)
{
	return false;
}

void
embree_trace(const float origin[3], const float (*directions)[3], uint32_t count, uint32_t *hits)
{
}

#endif
