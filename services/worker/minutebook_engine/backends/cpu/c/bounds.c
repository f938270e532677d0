// Every index that a step will follow is checked here, once, before any is used.
#include "model.h"

static bool all_below(const int32_t *values, int count, int limit) {
    for (int i = 0; i < count; i++)
        if (values[i] < 0 || values[i] >= limit) return false;
    return true;
}

static const char *check_span(const Batch *batch, Span span, int expected_first) {
    if (span.first != expected_first || span.size < 1 || span.size > batch->token_count - span.first)
        return "the spans do not cover the tokens in order";
    const int32_t *positions = batch->positions + span.first;
    for (int i = 1; i < span.size; i++)
        if (positions[i] != positions[i - 1] + 1) return "a span's positions are not consecutive";
    if (span.table < 0 || span.table >= batch->page_count - positions[span.size - 1] / PAGE)
        return "a page table is too short";
    return NULL;
}

const char *check_batch(const Model *model, const Batch *batch) {
    if (batch->token_count < 1 || batch->token_count > model->max_tokens) return "there are too many tokens, or none";
    if (batch->pick_count < 0 || batch->pick_count > MIN(model->max_picks, batch->token_count))
        return "there are too many picks";
    if (!all_below(batch->tokens, batch->token_count, model->vocabulary)) return "a token is outside the vocabulary";
    if (!all_below(batch->positions, batch->token_count, model->context_length))
        return "a position is outside the context";
    if (!all_below(batch->pages, batch->page_count, model->pages)) return "a page is outside the cache";
    if (!all_below(batch->picks, batch->pick_count, batch->token_count)) return "a pick is outside the batch";
    int covered = 0;
    for (int i = 0; i < batch->span_count; covered += batch->spans[i++].size) {
        const char *problem = check_span(batch, batch->spans[i], covered);
        if (problem) return problem;
    }
    return covered == batch->token_count ? NULL : "the spans do not cover the tokens in order";
}
