# Version 0.1.0 made state/ and events.jsonl with this config, in one run while the broker and the webhook were down.
# belt.mp4 is the tests' `stream`, and the model is the bundled one.
model: conveyor-seg.onnx
cameras:
  belt:
    source: belt.mp4
    anchor: centre
    zones:
      bay: {points: [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]}
    lines:
      gate: {start: [0.34, 1], end: [0.34, 0]}
outputs:
  json: {path: events.jsonl, frames: false}
  mqtt: {url: "mqtt://127.0.0.1:${BROKER_PORT}", topic: site}
  webhook: http://127.0.0.1:${WEBHOOK_PORT}/hook
