#include "postgres.h"

#include "miscadmin.h"

#include "refine/record.h"

StaticAssertDecl(offsetof(Record, projection) + sizeof(Projection) == sizeof(Record),
				 "a projected geometry follows its projection");

Draft
draft_read(const ValueReader *reader, Datum value, PreparedForm form)
{
	Draft draft = {form, reader->spheroid != NULL};
	Record *head = &draft.head;

	head->is_readable = form == FORM_PACKED
							? reader->geometry(value, &draft.geometry, NULL, &head->srid)
							: reader->polygon(value, &draft.geometry.paths, &head->srid);
	if (head->is_readable)
		head->data_bytes = (uint32) (form == FORM_PACKED ? geometry_bytes(&draft.geometry)
														 : edge_index_bytes(&draft.geometry.paths));
	CHECK_FOR_INTERRUPTS();
	return draft;
}

void
record_build(Record *record, const Draft *draft)
{
	void *data = record + 1;

	*record = draft->head;
	if (record->data_bytes > 0 &&
		!(draft->form == FORM_PACKED ? geometry_prepare(data, &draft->geometry, draft->on_sphere)
									 : edge_index_build(data, &draft->geometry.paths)))
		record->data_bytes = 0;
}
