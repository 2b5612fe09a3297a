/* Rolls out a step that `phaedra export` wrote, with the C API of ONNX Runtime.
 *
 *     rollout step.onnx 20 < frames.bin > forecast.bin
 *
 * Reads one run's context [K, C, *grid] as float32, and writes [steps, C, *grid].
 * It is for models whose only input is `frames`.
 */
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_AXES = 6 };
static const OrtApi *ort;

static void require(int holds, const char *message) {
    if (!holds) {
        fprintf(stderr, "%s\n", message);
        exit(1);
    }
}

static void check(OrtStatus *status) {
    require(!status, status ? ort->GetErrorMessage(status) : "");
}

/* Fills in the shape of `frames` for one run, and returns its number of axes. */
static size_t shape_of_frames(const OrtSession *session, int64_t *shape) {
    OrtTypeInfo *type;
    const OrtTensorTypeAndShapeInfo *tensor;
    size_t axes;
    check(ort->SessionGetInputTypeInfo(session, 0, &type));
    check(ort->CastTypeInfoToTensorInfo(type, &tensor));
    check(ort->GetDimensionsCount(tensor, &axes));
    require(axes >= 4 && axes <= MOST_AXES, "The first input is not [B, K, C, *grid].");
    check(ort->GetDimensions(tensor, shape, axes));
    ort->ReleaseTypeInfo(type);
    shape[0] = 1;
    return axes;
}

int main(int argc, char **argv) {
    require(argc == 3 && atoi(argv[2]) > 0, "Usage: rollout MODEL STEPS < frames > forecast");
    ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    OrtEnv *environment;
    OrtSession *session;
    check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "rollout", &environment));
    check(ort->CreateSession(environment, argv[1], NULL, &session));

    int64_t shape[MOST_AXES];
    size_t axes = shape_of_frames(session, shape), frame = 1;
    for (size_t axis = 2; axis < axes; axis++) frame *= shape[axis];
    size_t values = shape[1] * frame, older = values - frame;
    float *context = malloc(values * sizeof(float));
    require(context != NULL, "There is not enough memory.");
    require(fread(context, sizeof(float), values, stdin) == values && getchar() == EOF,
            "The input is not one context [K, C, *grid] of float32.");

    /* The tensor is a view of `context`, so it follows the changes below. */
    OrtMemoryInfo *memory;
    OrtValue *frames;
    check(ort->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
    check(ort->CreateTensorWithDataAsOrtValue(memory, context, values * sizeof(float), shape, axes,
                                              ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &frames));
    const char *input = "frames", *output = "next";
    for (int step = atoi(argv[2]); step > 0; step--) {
        const OrtValue *given = frames;
        OrtValue *next = NULL;
        void *fields;
        check(ort->Run(session, NULL, &input, &given, 1, &output, 1, &next));
        check(ort->GetTensorMutableData(next, &fields));
        require(fwrite(fields, sizeof(float), frame, stdout) == frame, "Writing failed.");
        memmove(context, context + frame, older * sizeof(float));
        memcpy(context + older, fields, frame * sizeof(float));
        ort->ReleaseValue(next);
    }

    ort->ReleaseValue(frames);
    ort->ReleaseMemoryInfo(memory);
    ort->ReleaseSession(session);
    ort->ReleaseEnv(environment);
    free(context);
    return 0;
}
