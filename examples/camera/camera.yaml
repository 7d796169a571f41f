version: 2
name: vision
sources:
  camera: {format: nv12, size: 960x540}
models:
  detect: {file: detector.onnx, from: camera, fit: letterbox, pixels: "bgr:0/1"}
  classify:
    file: classifier.onnx
    from: camera
    pixels: imagenet
    crops: {boxes: "detect:boxes", count: "detect:boxes_count", max: 4}
  segment: {file: segmenter.onnx, from: camera, every: 2}
