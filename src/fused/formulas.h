/*
 * The arithmetic in an aggregate's argument, such as sum(t.fare * z.rate + coalesce(t.tip, 0)), as
 * the terms of kernels/inputs.h.
 */
#ifndef GG_FORMULAS_H
#define GG_FORMULAS_H

#include "fused/program.h"

/*
 * Finds or adds the formula of an expression on the scan tuple, and sets the form of its results.
 * Returns its number as an input, or GG_NO_INPUT if it cannot be fused.
 */
extern uint8 program_add_formula(Program *program, Expr *expression, ValueForm *form);

#endif
