"""The plug-ins of TensorRT and mmdeploy, against plain models of what they are documented to do."""

import itertools

import numpy as np
from operator_cases import WITH_EMPTY_BATCH, Case

from .common import sigmoid, sizes

# Batch and boxes: more than there are rows, fewer, and none.
PROPOSALS = sizes("n m", (2, 40), (3, 1), (1, 0), (0, 5))


def overlap(a, b, pixel=0):
    low = [np.minimum(box[:2], box[2:]) for box in (a, b)]
    high = [np.maximum(box[:2], box[2:]) + pixel for box in (a, b)]
    common = np.maximum(np.minimum(*high) - np.maximum(*low), 0).prod()
    return common and common / ((high[0] - low[0]).prod() + (high[1] - low[1]).prod() - common)


def detections(boxes, scores, rows, candidates, suppresses):
    """Counts, boxes, scores, classes and the boxes' numbers; -1 for the last two in unused rows."""
    boxes = np.broadcast_to(boxes, (*scores.shape, 4))
    table = np.zeros((len(scores), rows, 7), np.float32)
    table[..., 5:] = -1
    for image, (own, ranks) in enumerate(zip(boxes, scores, strict=True)):
        kept = []
        for place in sorted(candidates(ranks), key=lambda place: -ranks[place]):
            if len(kept) < rows and not any(
                suppresses(own[other], own[place], other[1] == place[1]) for other in kept
            ):
                table[image, len(kept)] = *own[place], ranks[place], *place[::-1]
                kept.append(place)
    counts = (table[..., 5] >= 0).sum(1, keepdims=True, dtype=np.int32)
    return counts, table[..., :4], table[..., 4], *np.int32(table[..., 5:]).transpose(2, 0, 1)


def efficient(boxes, scores, floor, limit, background=-1, agnostic=False):
    counts, found, best, labels, _ = detections(
        boxes,
        scores,
        6,
        lambda ranks: [
            p for p in np.ndindex(ranks.shape) if ranks[p] >= floor and p[1] != background
        ],
        lambda a, b, alike: (alike or agnostic) and overlap(a, b) >= limit,
    )
    return [counts, found, best, np.maximum(labels, 0)]


def efficient_forms(boxes, each, scores, anchors):
    size = anchors[..., 2:] * np.exp(boxes[..., 2:])
    center = anchors[..., :2] + anchors[..., 2:] * boxes[..., :2]
    decoded = np.concatenate([center - size / 2, center + size / 2], -1)
    return [
        *efficient(boxes[:, :, None], scores, 0.5, 0.1, background=1),
        *efficient(each, sigmoid(scores), 0.6, 0.2, agnostic=True),
        *efficient(decoded[:, :, None], scores, 0, 0.05),
    ]


def batched(boxes, scores, background, most, compare):
    def candidates(ranks):
        return [
            (item, label)
            for label in range(3)
            for item in np.argsort(-ranks[:, label])[:most]
            if ranks[item, label] > 0.3 and label != background
        ]

    return detections(
        boxes, scores, 9, candidates, lambda a, b, alike: alike and compare(a, b) > 0.2
    )


def batched_forms(shared, each, scores):
    def unless_flipped(a, b):
        return all(a[:2] <= a[2:]) and all(b[:2] <= b[2:]) and overlap(a, b)

    count, boxes, best, labels, _ = batched(shared, scores, 0, 7, overlap)
    first = [count[:, 0], boxes.clip(0, 1), best, np.float32(labels)]
    count, boxes, best, labels, _ = batched(each, scores, -1, 7, lambda a, b: overlap(a, b, 1))
    second = [count, boxes, best, np.float32(labels)]
    _, boxes, best, labels, items = batched(shared, scores, -1, None, unless_flipped)
    return [*first, *second, np.concatenate([boxes, best[..., None]], -1), labels, items]


def suppressions():
    call = "EfficientNMS_TRT<max_output_boxes=6"
    classic = "numClasses=3, topK=7, keepTopK=9, scoreThreshold=0.3, iouThreshold=0.2"
    return {
        "trt_efficient_nms": Case(
            "float[n,m,4] boxes, float[n,m,3,4] each, float[n,m,3] scores, float[1,m,4] anchors",
            f'y, y1, y2, y3 = TRT.{call}, plugin_version="1", score_threshold=0.5, '
            "iou_threshold=0.1, background_class=1>(boxes, scores) "
            f"y4, y5, y6, y7 = {call}, score_threshold=0.6, iou_threshold=0.2, score_activation=1, "
            "class_agnostic=1>(each, scores) "
            f"y8, y9, y10, y11 = {call}, score_threshold=0.0, iou_threshold=0.05, box_coding=1>"
            "(boxes, scores, anchors)",
            sizes=PROPOSALS,
            feed=lambda anchors, **_: {"anchors": abs(anchors)},
            formula=efficient_forms,
        ),
        "trt_efficient_nms_at_thresholds": Case(
            "float[1,3,4] boxes, float[1,3,1] scores",
            f"y, y1, y2, y3 = {call}, score_threshold=0.25, iou_threshold=0.5>(boxes, scores)",
            sizes=({},),
            feed=lambda **_: {
                "boxes": [[[0, 0, 2, 2], [0, 0, 2, 1], [5, 5, 6, 6]]],
                "scores": [[[0.9], [0.8], [0.25]]],
            },
            formula=lambda boxes, scores: efficient(boxes[:, :, None], scores, 0.25, 0.5),
        ),
        "trt_batched_nms": Case(
            "float[n,m,1,4] shared, float[n,m,3,4] each, float[n,m,3] scores",
            f"y, y1, y2, y3 = BatchedNMS_TRT<{classic}, shareLocation=1, backgroundLabelId=0>"
            "(shared, scores) "
            f"y4, y5, y6, y7 = BatchedNMSDynamic_TRT<{classic}, shareLocation=0, "
            "backgroundLabelId=-1, isNormalized=0, clipBoxes=0>(each, scores) "
            "y8, y9, y10 = mmdeploy.TRTBatchedNMS<num_classes=3, background_label_id=-1, topk=-1, "
            "keep_topk=9, score_threshold=0.3, iou_threshold=0.2, is_normalized=0, clip_boxes=0, "
            "return_index=1>(shared, scores)",
            sizes=PROPOSALS,
            formula=batched_forms,
        ),
    }


def between_pixels(image, y, x):
    """Of [height, width, channels], with zeros outside."""
    rows, columns = (
        np.maximum(1 - abs(np.arange(size) - at), 0)
        for size, at in zip(image.shape, (y, x), strict=False)
    )
    return np.einsum("h,w,hwc->c", rows, columns, image)


def deformable_attention(value, shapes, starts, places, weights):
    y = np.zeros((*weights.shape[:3], value.shape[3]), np.float32)
    for point in np.ndindex(weights.shape):
        image, _, head, level, _ = point
        height, width = shapes[level]
        pixels = value[image, starts[level] :, head][: height * width].reshape(height, width, -1)
        x, row = places[point] * (width, height) - 0.5
        y[point[:3]] += weights[point] * between_pixels(pixels, row, x)
    return [y, y.reshape(*y.shape[:2], 6)]


def pooled_from_level(regions, levels, factor):
    y = np.zeros((len(regions), 2, 2, 3), np.float32)
    for pooled, (image, *box) in zip(y, regions, strict=True):
        low, size = np.array(box[:2]), np.subtract(box[2:], box[:2])
        level = int(np.clip(np.log2(np.sqrt(size.prod()) / 4 + 1e-6), 0, 2))
        grown = (size + 1) * factor - 1
        pixels = levels[level][int(image)].transpose(1, 2, 0)
        for row, column in itertools.product(range(4), range(6)):
            place = low + (size - grown) / 2 + grown * [(column + 0.5) / 6, (row + 0.5) / 4]
            x, at = np.clip(place / 2 ** (level + 1) - 0.5, 0, len(pixels) - 1)
            pooled[:, row // 2, column // 2] += between_pixels(pixels, at, x) / 4
    return y


def samplers():
    grid = "float[n,2,h,w] x, float[n,3,4,2] grid"
    deform = (
        "float[n,4,7,6] x, float[6,2,3,2] k, float[n,24,4,9] offsets, float[n,12,4,9] mask, "
        "float[6] b"
    )
    window = "stride=[2,1], dilation=[1,1], groups=2, deform_groups=2"
    standard = "DeformConv<strides=[2,1], group=2, offset_group=2, pads=[1,2,1,2]>"
    align = (
        "mmdeploy.MMCVMultiLevelRoiAlign<output_height=2, output_width=3, sampling_ratio=2, "
        "pool_mode=1, aligned=1, finest_scale=4, featmap_strides=[2.0,4.0,8.0]"
    )

    def regions(rois, **_):
        low = 6 + rois[:, 1:3]
        return {"rois": np.concatenate([rois[:, :1] > 0, low, low + 1 + 10 * abs(rois[:, 3:])], 1)}

    return {
        "trt_deformable_attention": Case(
            "float[n,18,2,3] value, int32[2,2] shapes, int64[2] starts, float[n,h,2,2,3,2] places, "
            "float[n,h,2,2,3] weights",
            "y = MultiscaleDeformableAttnPlugin_TRT(value, shapes, starts, places, weights) "
            "y1 = mmdeploy.MMCVMultiScaleDeformableAttention<im2col_step=64>"
            "(value, shapes, starts, places, weights)",
            sizes=WITH_EMPTY_BATCH,
            feed=lambda places, **_: {
                "shapes": [[3, 4], [3, 2]],
                "starts": [0, 12],
                "places": places / 3 + 0.5,
            },
            formula=deformable_attention,
        ),
        "trt_multi_level_roi_align": Case(
            "float[m,5] rois, float[2,2,16,16] fine, float[2,2,8,8] middle, float[2,2,4,4] coarse",
            f"y = {align}, roi_scale_factor=-1.0>(rois, fine, middle, coarse) "
            f"y1 = {align}, roi_scale_factor=1.2>(rois, fine, middle, coarse)",
            sizes=sizes("m", (30,), (1,), (0,)),
            feed=regions,
            formula=lambda rois, **levels: [
                pooled_from_level(rois, list(levels.values()), factor) for factor in (1, 1.2)
            ],
        ),
        "trt_grid_sampler": Case(
            grid,
            "y = mmdeploy.grid_sampler<interpolation_mode=0, padding_mode=2, align_corners=1>"
            "(x, grid) "
            "y1 = mmdeploy.grid_sampler<interpolation_mode=1, padding_mode=0, align_corners=0>"
            "(x, grid)",
            11,
            reference=Case(
                grid,
                'y = GridSample<padding_mode="reflection", align_corners=1>(x, grid) '
                'y1 = GridSample<mode="nearest">(x, grid)',
            ),
        ),
        "trt_deform_conv": Case(
            deform,
            f"y = mmdeploy.MMCVDeformConv2d<{window}, padding=[1,1,2,2]>(x, offsets, k) "
            f"y1 = mmdeploy.MMCVModulatedDeformConv2d<{window}, padding=[1,2]>"
            "(x, offsets, mask, k, b) "
            "y2 = mmdeploy.TRTInstanceNormalization<epsilon=0.1>(y, b, b)",
            reference=Case(
                deform,
                f"y = {standard}(x, k, offsets) y1 = {standard}(x, k, offsets, b, mask) "
                "y2 = InstanceNormalization<epsilon=0.1>(y, b, b)",
            ),
        ),
        "trt_priors_and_gather": Case(
            "float[2,4] anchors, int64[h] rows, int64[w] columns, float[n,3,4] x, int32[n,w] i",
            "y = mmdeploy.GridPriorsTRT<stride_h=8, stride_w=4>(anchors, rows, columns) "
            "y1 = mmdeploy.GatherTopk(x, i)",
            sizes=WITH_EMPTY_BATCH,
            formula=lambda anchors, rows, columns, x, i: [
                np.concatenate(
                    [
                        anchors + np.float32([4 * column, 8 * row] * 2)
                        for row, column in np.ndindex(len(rows), len(columns))
                    ]
                ),
                np.take_along_axis(x, i[..., None], 1),
            ],
        ),
    }


def cases():
    return suppressions() | samplers()
