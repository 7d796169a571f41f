// Reads NV12 frames, and writes them with the detections framed and the people tinted. It lists
// what it finds on standard error. See docs/tutorial.md.
#include "vision.h"

#include <stdio.h>

static const int FRAME[] = VISION_SHAPE_CAMERA, BOXES[] = VISION_SHAPE_DETECT_BOXES,
                 LOGITS[] = VISION_SHAPE_CLASSIFY_LOGITS,
                 MASK[] = VISION_SHAPE_SEGMENT_ACTIVATION_10;
#define WIDTH FRAME[1]
#define HEIGHT (FRAME[0] / 3 * 2)

static uint8_t frame[VISION_COUNT_CAMERA];
static float boxes[VISION_COUNT_DETECT_BOXES], logits[VISION_COUNT_CLASSIFY_LOGITS],
    mask[VISION_COUNT_SEGMENT_ACTIVATION_10];

static int within(float place, int extent) {
    return place > (float)(extent - 1) ? extent - 1 : place > 0 ? (int)place : 0;
}

static int best_class(const float *scores) {
    int best = 0;
    for (int i = 1; i < LOGITS[1]; i++)
        best = scores[i] > scores[best] ? i : best;
    return best;
}

static void draw_detection(int number, int index) {
    const float *box = &boxes[(size_t)index * BOXES[1]];
    int left = within(VISION_FRAME_X_DETECT(box[0]), WIDTH),
        top = within(VISION_FRAME_Y_DETECT(box[1]), HEIGHT),
        right = within(VISION_FRAME_X_DETECT(box[2]), WIDTH),
        bottom = within(VISION_FRAME_Y_DETECT(box[3]), HEIGHT);
    fprintf(stderr, "frame %d: class %d at %d %d %d %d\n", number,
            best_class(&logits[(size_t)index * LOGITS[1]]), left, top, right, bottom);
    for (int y = top; y <= bottom; y++)
        for (int x = left; x <= right; x++)
            if (x < left + 3 || x > right - 3 || y < top + 3 || y > bottom - 3)
                frame[y * WIDTH + x] = 16; // black
}

// The colours follow the luma, as a U and a V for each two by two pixels.
static void tint_people(void) {
    for (int y = 0; y < HEIGHT; y += 2)
        for (int x = 0; x < WIDTH; x += 2)
            if (mask[y * MASK[1] / HEIGHT * MASK[2] + x * MASK[2] / WIDTH] > 0.5f)
                frame[(HEIGHT + y / 2) * WIDTH + x] = 160;
}

int main(void) {
    WeftInstance *gpu = NULL;
    WeftError error;
    int64_t count;
    vision_tensors tensors = {.in_camera = frame,
                              .out_detect_boxes = boxes,
                              .out_detect_boxes_count = &count,
                              .out_classify_logits = logits,
                              .out_segment_activation_10 = mask};
    bool ok = vision_create(WEFT_DEVICE_DEFAULT, &gpu, &error);
    for (int number = 0; ok && fread(frame, sizeof frame, 1, stdin); number++) {
        ok = vision_run(gpu, &tensors, &error);
        for (int i = 0; ok && i < count && i < LOGITS[0]; i++)
            draw_detection(number, i);
        tint_people();
        fwrite(frame, sizeof frame, ok, stdout);
    }
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    weft_instance_destroy(gpu);
    return !ok;
}
