/* Why a probe of a batched scan went to the stock scan, as EXPLAIN ANALYZE says it. */
#ifndef GG_STOCK_REASON_H
#define GG_STOCK_REASON_H

#define STOCK_REASONS(X)                                                                           \
	X(STOCK_NO_BATCH, "Not Read Ahead")                                                            \
	X(STOCK_UNLAWFUL, "Unsafe to Search Early")                                                    \
	X(STOCK_CHEAPER, "Cheaper Unbatched")                                                          \
	X(STOCK_SELDOM, "Seldom Run")                                                                  \
	X(STOCK_VALUE, "Unsupported Value")                                                            \
	X(STOCK_INDEX, "Unsupported Index")                                                            \
	X(STOCK_MEMORY, "Out of work_mem")                                                             \
	X(STOCK_RESUMED, "Resumed Too Far")                                                            \
	X(STOCK_REPEAT, "Forgotten by Memoize")                                                        \
	X(STOCK_PARAMETERS, "Parameters Changed")

#define STOCK_REASON_NAME(name, label) name,
typedef enum StockReason
{
	STOCK_REASONS(STOCK_REASON_NAME) STOCK_REASON_KINDS
} StockReason;

#endif
