// From the raw picture to the network's input, with a thread for each of its pixels.

constexpr int PAD_GREY = 114;

__device__ inline int source_level(const Job& job, int x, int y, int channel) {
    const unsigned char* bgr = job.pixels + (long long)y * job.y.source_stride + (long long)x * job.x.source_stride;
    if (!job.grey) return bgr[channel * job.channel_stride];
    // BT.601's weights out of 2^15, which is how cv2.cvtColor rounds them.
    return (3735 * bgr[0] + 19235 * bgr[job.channel_stride] + 9798 * bgr[2 * job.channel_stride] + (1 << 14)) >> 15;
}

// Grey levels go through a table, which makes any mean, deviation and precision cost the same.
__device__ inline void write_pixel(const Job& job, int pixel, const int (&bgr)[3]) {
    for (int plane = 0; plane < 3; plane++) {
        const int at = plane * job.x.network * job.y.network + pixel;
        const int entry = 256 * plane + (job.rgb ? bgr[2 - plane] : bgr[plane]);
        if (job.half_planes) {
            ((unsigned short*)job.planes)[at] = ((const unsigned short*)job.normalised)[entry];
        } else {
            ((float*)job.planes)[at] = ((const float*)job.normalised)[entry];
        }
    }
}

// The two source pixels that a scaled pixel lies between, with weights out of 2048.
struct Pair {
    int first, second, first_weight, second_weight;

    __device__ Pair(const Axis& axis, int scaled) {
        const float position = ((2 * scaled + 1) * (float)axis.source - axis.scaled) / (2.0f * axis.scaled);
        const float before = floorf(position), fraction = position - before;
        first = clamped((int)before, 0, axis.source - 1);
        second = clamped((int)before + 1, 0, axis.source - 1);
        first_weight = (int)rintf((1.0f - fraction) * 2048.0f);
        second_weight = (int)rintf(fraction * 2048.0f);
    }
};

// The letterbox, and YOLOv5's classifier crop. It drops the same low bits as cv2.INTER_LINEAR does.
KERNEL resize_linear(Job* jobs) {
    const Job& job = jobs[blockIdx.z];
    const int pixel = thread_index();
    if (pixel >= job.x.network * job.y.network) return;
    const int x = pixel % job.x.network - job.x.offset, y = pixel / job.x.network - job.y.offset;

    int bgr[3] = {PAD_GREY, PAD_GREY, PAD_GREY};
    if (x >= 0 && x < job.x.scaled && y >= 0 && y < job.y.scaled) {
        const Pair across(job.x, x), down(job.y, y);
        for (int channel = 0; channel < 3; channel++) {
            const auto share = [&](int row, int weight) {
                const int blend = source_level(job, across.first, row, channel) * across.first_weight +
                                  source_level(job, across.second, row, channel) * across.second_weight;
                return (weight * (blend >> 4)) >> 16;
            };
            bgr[channel] = (share(down.first, down.first_weight) + share(down.second, down.second_weight) + 2) >> 2;
        }
    }
    write_pixel(job, pixel, bgr);
}

// The source pixels under a scaled pixel's filter, which widens as the picture shrinks.
struct Taps {
    int first, end;
    float centre, width, total;  // the centre is counted from `first`, to keep its fraction in a long picture
    bool bicubic;

    __device__ Taps(const Axis& axis, int scaled, bool bicubic) : bicubic(bicubic) {
        const double position = (scaled + 0.5) * axis.source / axis.scaled;
        width = fmaxf((float)axis.source / axis.scaled, 1.0f);
        const float reach = bicubic ? 2 * width : width;
        first = max((int)(position - reach + 0.5), 0);
        end = min((int)(position + reach + 0.5), axis.source);
        centre = (float)(position - first - 0.5);
        total = 0;
        for (int source = first; source < end; source++) total += weight(source);
    }

    __device__ float weight(int source) const {
        const float d = fabsf(source - first - centre) / width;
        if (!bicubic) return fmaxf(1 - d, 0.0f);
        return d < 1 ? (1.5f * d - 2.5f) * d * d + 1 : d < 2 ? ((-0.5f * d + 2.5f) * d - 4) * d + 2 : 0.0f;
    }

    __device__ int level(float sum) const { return clamped((int)floorf(sum / total + 0.5f), 0, 255); }
};

// The antialiased resize and centre crop. Like Pillow, it rounds to grey levels between its two passes.
KERNEL resize_filtered(Job* jobs) {
    const Job& job = jobs[blockIdx.z];
    const int pixel = thread_index();
    if (pixel >= job.x.network * job.y.network) return;
    const Taps across(job.x, pixel % job.x.network - job.x.offset, job.bicubic);
    const Taps down(job.y, pixel / job.x.network - job.y.offset, job.bicubic);

    float sums[3] = {};
    for (int y = down.first; y < down.end; y++) {
        float row[3] = {};
        for (int x = across.first; x < across.end; x++) {
            const float weight = across.weight(x);
            for (int channel = 0; channel < 3; channel++) row[channel] += weight * source_level(job, x, y, channel);
        }
        for (int channel = 0; channel < 3; channel++) sums[channel] += down.weight(y) * across.level(row[channel]);
    }
    const int bgr[3] = {down.level(sums[0]), down.level(sums[1]), down.level(sums[2])};
    write_pixel(job, pixel, bgr);
}
