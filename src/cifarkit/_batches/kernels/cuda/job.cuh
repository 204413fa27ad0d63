/* tools/write_headers.py writes this from job.py. */
/* clang-format off */
#pragma once

enum { SIDE = 32 };

enum { UINT8, FLOAT16, BFLOAT16, FLOAT32, FLOAT64 };

struct WorkspaceLayout {
    int program;
    int tables;
    int first;
    int second;
    int temp;
    int saved;
    int sum;
    int partner;
    int size;
};

struct CudaJob {
    const unsigned char *images;
    const long long *indices;
    const double *instructions;
    const void *table;
    const float *quantiles;
    const unsigned *labels;
    const long long *ids;
    void *out_images;
    unsigned *out_labels;
    long long *out_ids;
    unsigned char *scratch;
    double padding[3];
    int sample_count;
    int max_instructions;
    int paired;
    int label_words;
    int type;
    int height;
    int width;
    int channels_last;
    WorkspaceLayout layout;
    int start;
    int count;
};
