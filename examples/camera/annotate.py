"""Reads NV12 frames, and writes them as BGR with the detections labelled and the people tinted.
It lists what it finds on standard error. See docs/tutorial.md."""

import sys
from pathlib import Path

import cv2
import numpy as np

import weft_cuda

OUTPUTS = ["detect:boxes", "detect:boxes_count", "classify", "segment"]
YELLOW, BLUE = (0, 220, 255), (255, 90, 0)


def main(bundle: str, classes: str) -> None:
    names = Path(classes).read_text().splitlines()
    session = weft_cuda.InferenceSession(bundle)
    [camera], detector = session.get_inputs(), session.bundle.model("detect")
    for number, data in enumerate(iter(lambda: sys.stdin.buffer.read(camera.nbytes), b"")):
        frame = np.frombuffer(data, np.uint8).reshape(camera.shape)
        boxes, count, logits, mask = session.run(OUTPUTS, {"camera": frame})

        drawn = cv2.cvtColor(frame, cv2.COLOR_YUV2BGR_NV12)
        is_person = cv2.resize(mask[0], drawn.shape[1::-1]) > 0.5
        drawn[is_person] = 0.7 * drawn[is_person] + 0.3 * np.array(BLUE)
        corners = detector.to_frame(boxes[: count[0], :4]).clip(0).astype(int).tolist()
        for (left, top, right, bottom), label in zip(corners, logits.argmax(1), strict=False):
            print(f"frame {number}: class {label} at", left, top, right, bottom, file=sys.stderr)
            cv2.rectangle(drawn, (left, top), (right, bottom), YELLOW, 2)
            for colour, weight in ((0, 0, 0), 5), (YELLOW, 2):
                cv2.putText(drawn, names[label], (left + 6, top + 24), 0, 0.7, colour, weight)
        sys.stdout.buffer.write(drawn.tobytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
