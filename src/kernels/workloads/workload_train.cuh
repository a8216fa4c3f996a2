/* The training kernels, a part of workload.cu. A row with one warp needs no barrier, so warps past
 * the last row can leave at once. */
#pragma once

extern "C" __global__ void embed(embed_args args)
{
    const int64_t i = element_index();
    const int64_t row = i / args.hidden, column = i % args.hidden;

    if (row < args.rows)
        args.out[i] = args.table[int64_t(args.tokens[row]) * args.hidden + column] +
                      args.positions[row / args.batch * args.hidden + column];
}

/* The first row with each token adds up all the rows with it, which takes the place of atomics. */
extern "C" __global__ void embed_tokens_backward(embed_tokens_backward_args args)
{
    const int first = blockIdx.x;
    const int32_t token = args.tokens[first];
    int earlier = 0;

    for (int row = threadIdx.x; row < first && !earlier; row += blockDim.x)
        earlier = args.tokens[row] == token;
    if (row_reduce(earlier, Max()))
        return;
    for (int column = threadIdx.x; column < args.hidden; column += blockDim.x) {
        float sum = 0;

        for (int row = first; row < args.rows; row++)
            if (args.tokens[row] == token)
                sum += args.d_out[int64_t(row) * args.hidden + column];
        args.d_table[int64_t(token) * args.hidden + column] += sum;
    }
}

extern "C" __global__ void embed_positions_backward(embed_positions_backward_args args)
{
    const int64_t i = element_index();
    const int64_t position = i / args.hidden, column = i % args.hidden;
    float sum = 0;

    if (position >= args.sequence)
        return;
    for (int64_t row = position * args.batch; row < (position + 1) * args.batch; row++)
        sum += args.d_out[row * args.hidden + column];
    args.d_positions[i] += sum;
}

/* GELU as GPT-2 has it: x / 2 * (1 + tanh(GELU_SCALE * (x + GELU_CUBIC * x^3))). */
constexpr float GELU_SCALE = 0.7978845608f, GELU_CUBIC = 0.044715f;

static __device__ float gelu_tanh(float x)
{
    return tanhf(GELU_SCALE * (x + GELU_CUBIC * x * x * x));
}

extern "C" __global__ void bias_add(bias_add_args args)
{
    const int64_t i = element_index();

    if (i >= args.count)
        return;

    const float x = args.x[i] + args.bias[i % args.columns];

    args.x[i] = x;
    if (args.gelu)
        args.gelu[i] = x / 2 * (1 + gelu_tanh(x));
}

extern "C" __global__ void gelu_backward(gelu_backward_args args)
{
    const int64_t i = element_index();

    if (i >= args.count)
        return;

    const float x = args.x[i], t = gelu_tanh(x);
    const float d_t = (1 - t * t) * GELU_SCALE * (1 + 3 * GELU_CUBIC * x * x);

    args.d_x[i] = args.d_out[i] * (1 + t + x * d_t) / 2;
}

extern "C" __global__ void causal_softmax(causal_softmax_args args)
{
    const int64_t row = row_index();

    if (row >= args.rows)
        return;

    float *scores = args.scores + row * args.sequence;
    const int seen = row % args.sequence + 1;
    const Softmax softmax(scores, seen);

    for (int i = threadIdx.x; i < args.sequence; i += blockDim.x)
        scores[i] = i < seen ? softmax.of(scores[i]) : 0;
}

extern "C" __global__ void softmax_backward(softmax_backward_args args)
{
    const int64_t row = row_index();

    if (row >= args.rows)
        return;

    float *gradient = args.gradient + row * args.columns;
    const float *weights = args.weights + row * args.columns;
    float expected = 0;

    for (int i = threadIdx.x; i < args.columns; i += blockDim.x)
        expected += gradient[i] * weights[i];
    expected = row_reduce(expected, Add());
    for (int i = threadIdx.x; i < args.columns; i += blockDim.x)
        gradient[i] = weights[i] * (gradient[i] - expected);
}

extern "C" __global__ void __launch_bounds__(COLUMN_TILE *COLUMN_TILE)
    column_sums(column_sums_args args)
{
    __shared__ float plain[COLUMN_TILE][COLUMN_TILE], normed[COLUMN_TILE][COLUMN_TILE];
    const int column = blockIdx.x * COLUMN_TILE + threadIdx.x;
    float sum = 0, normed_sum = 0;

    for (int row = threadIdx.y; row < args.rows && column < args.columns; row += COLUMN_TILE) {
        const int64_t i = int64_t(row) * args.columns + column;

        sum += args.values[i];
        if (args.x)
            normed_sum += args.values[i] * (args.x[i] - args.mean[row]) * args.rstd[row];
    }
    plain[threadIdx.y][threadIdx.x] = sum;
    normed[threadIdx.y][threadIdx.x] = normed_sum;
    __syncthreads();
    if (threadIdx.y || column >= args.columns)
        return;
    for (int other = 1; other < COLUMN_TILE; other++) {
        sum += plain[other][threadIdx.x];
        normed_sum += normed[other][threadIdx.x];
    }
    args.sums[column] += sum;
    if (args.x)
        args.normed_sums[column] += normed_sum;
}

extern "C" __global__ void layer_norm_backward(layer_norm_backward_args args)
{
    const int64_t row = row_index(), start = row * args.hidden;

    if (row >= args.rows)
        return;

    const float mean = args.mean[row], rstd = args.rstd[row];
    const auto normed = [&](int i) { return (args.x[start + i] - mean) * rstd; };
    const auto d_normed = [&](int i) { return args.d_out[start + i] * args.gain[i]; };
    float shift = 0, stretch = 0;

    for (int i = threadIdx.x; i < args.hidden; i += blockDim.x) {
        shift += d_normed(i);
        stretch += d_normed(i) * normed(i);
    }
    shift = row_reduce(shift, Add()) / args.hidden;
    stretch = row_reduce(stretch, Add()) / args.hidden;
    for (int i = threadIdx.x; i < args.hidden; i += blockDim.x)
        args.d_x[start + i] = rstd * (d_normed(i) - shift - normed(i) * stretch) +
                              (args.d_bypass ? args.d_bypass[start + i] : 0);
}

extern "C" __global__ void __launch_bounds__(1024) cross_entropy(cross_entropy_args args)
{
    const int64_t row = row_index();
    float *logits = args.logits + row * args.vocabulary;
    const int32_t target = args.targets[row];
    const Softmax softmax(logits, args.vocabulary);

    for (int i = threadIdx.x; i < args.vocabulary; i += blockDim.x) {
        if (i == target)
            args.losses[row] = (softmax.top - logits[i] + logf(softmax.sum)) * args.scale;
        logits[i] = (softmax.of(logits[i]) - (i == target)) * args.scale;
    }
}

extern "C" __global__ void adamw(adamw_args args)
{
    const int64_t i = element_index();

    if (i >= args.count)
        return;

    const float gradient = args.gradients[i];
    const float mean = args.beta1 * args.means[i] + (1 - args.beta1) * gradient;
    const float square = args.beta2 * args.squares[i] + (1 - args.beta2) * gradient * gradient;
    const float step = mean / args.correction1 / (sqrtf(square / args.correction2) + args.epsilon);

    args.parameters[i] = args.parameters[i] * (1 - args.rate * args.decay) - args.rate * step;
    args.gradients[i] = 0;
    args.means[i] = mean;
    args.squares[i] = square;
}
