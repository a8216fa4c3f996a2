/* The decoding kernels, a part of workload.cu. */
#pragma once

extern "C" __global__ void gather_rows(gather_rows_args args)
{
    const int64_t i = element_index(), row = i / args.hidden;

    if (row < args.rows)
        args.out[i] = args.table[int64_t(args.tokens[row]) * args.hidden + i % args.hidden];
}

extern "C" __global__ void ring_attention(ring_attention_args args)
{
    const int64_t head = row_index(), width = args.width, start = head * width;
    fp16 *keys = args.keys + start * args.context, *values = args.values + start * args.context;
    float *scores = args.scratch + head * args.context;

    for (int i = threadIdx.x; i < width; i += blockDim.x) {
        keys[*args.slot * width + i] = args.k[start + i];
        values[*args.slot * width + i] = args.v[start + i];
    }
    __syncthreads();
    for (int token = threadIdx.x; token < args.context; token += blockDim.x) {
        float score = 0;

#pragma unroll 16
        for (int i = 0; i < width; i++)
            score += float(args.q[start + i]) * float(keys[token * width + i]);
        scores[token] = score * rsqrtf(width);
    }

    const Softmax softmax(scores, args.context);

    for (int token = threadIdx.x; token < args.context; token += blockDim.x)
        scores[token] = softmax.of(scores[token]);
    __syncthreads();
    for (int i = threadIdx.x; i < width; i += blockDim.x) {
        float mixed = 0;

#pragma unroll 16
        for (int token = 0; token < args.context; token++)
            mixed += scores[token] * float(values[token * width + i]);
        args.out[start + i] = fp16(mixed);
    }
}

extern "C" __global__ void silu_gate(silu_gate_args args)
{
    const int64_t i = element_index();

    if (i >= args.count)
        return;

    const float gate = float(args.gate[i]);

    args.gate[i] = fp16(gate / (1 + expf(-gate)) * float(args.up[i]));
}

extern "C" __global__ void __launch_bounds__(1024) next_tokens(next_tokens_args args)
{
    const int64_t row = row_index();
    const fp16 *logits = args.logits + row * args.vocabulary;
    float own_top = -INFINITY;
    int own_token = 0; /* a valid one even if all are NaN */

    for (int token = threadIdx.x; token < args.vocabulary; token += blockDim.x)
        if (float(logits[token]) > own_top) {
            own_top = float(logits[token]);
            own_token = token;
        }

    const float top = row_reduce(own_top, Max());
    const int first = -row_reduce(own_top == top ? -own_token : -args.vocabulary, Max());

    if (threadIdx.x == 0) {
        args.tokens[row] = first;
        if (row == 0)
            *args.slot = (*args.slot + 1) % args.context;
    }
}
