# The SHA-256 of each spec's program. Add to this file, and change nothing in it.
- name: no steps
  digest: 29331703ddc08065860b4da4356df85c9bab2c7448dd9919c019c0a24af0a63d
  spec: |
    {sources: [{name: r, time: {from: [at], maxDelay: 5s}, fields: [{name: i, type: int32}, {name: x, type: float32}, {name: room, type: string, maxBytes: 8}, {name: ok, type: bool}]}],
     steps: []}
- name: no steps in a window
  digest: dc156bb5b8efd65df9a0b167a1fbf04d8a92f1593239a9a70776564c8ffec2a3
  spec: |
    {sources: [{name: r, time: {from: [at], maxDelay: 5s}, fields: [{name: i, type: int32}, {name: x, type: float32}, {name: room, type: string, maxBytes: 8}, {name: ok, type: bool}]}],
     window: {size: 1m},
     steps: []}
- name: row steps
  digest: 4c97eb6c653ee8516c3fececf8b352517b8b968ee47a5411e63791ec0c65ec34
  spec: |
    {sources: [{name: r, time: {from: [at], maxDelay: 5s}, fields: [{name: i, type: int32}, {name: x, type: float32}, {name: room, type: string, maxBytes: 8}, {name: ok, type: bool}]}],
     steps: [{filter: "ok && room.startsWith('ha') || i in [1, 2]"},
      {map: {z: i * 2, x: -x, label: "ok ? 'hall' : room", nothing: "null"}},
      {select: [z, label, time, nothing, x]}]}
- name: an overflow that nothing reads
  digest: 2df7948e4024e07c80453f753eb29b6fc6d978a00ff10d35ac95f1b8c4fa006d
  spec: |
    {sources: [{name: r, time: {from: [at], maxDelay: 5s}, fields: [{name: i, type: int32}, {name: x, type: float32}, {name: room, type: string, maxBytes: 8}, {name: ok, type: bool}]}],
     window: {size: 1m},
     steps: [{map: {j: i + 1}},
      {map: {k: i + 1, m: j / 2}},
      {select: [room]}]}
- name: every fold
  digest: de1eed400d2f65754a75e71bcfa829902eca1bbc7560d99b6e5c7c1a9eeef16a
  spec: |
    {sources: [{name: r, time: {from: [at], maxDelay: 5s}, fields: [{name: i, type: int32}, {name: x, type: float32}, {name: room, type: string, maxBytes: 8}, {name: ok, type: bool}]}],
     window: {size: 5m, every: 1m},
     steps: [{aggregate: {by: [room, ok], values: {a: count(), b: count(x), c: sum(i), d: avg(x * 2), e: min(room), f: max(time), g: sum(time), h: avg(i)}}}]}
- name: repeated and null arguments
  digest: 5716a48ebd07fd65bca14f658480c1d8d92d7f5fb6db6ecd1ea0265cd962706d
  spec: |
    {sources: [{name: r, time: {from: [at], maxDelay: 5s}, fields: [{name: i, type: int32}, {name: x, type: float32}, {name: room, type: string, maxBytes: 8}, {name: ok, type: bool}]}],
     window: {size: 1m},
     steps: [{map: {twin: i, nothing: "null"}},
      {aggregate: {by: [i, twin, nothing], values: {a: sum(i), b: sum(i), c: min(nothing), d: sum(nothing), e: count(1), f: count()}}}]}
- name: only by
  digest: e2d0c1bfd40b5f62cf9c0e4a9e97a2d9d759ed88e87ef8342df4b59c7fc6f4a4
  spec: |
    {sources: [{name: r, time: {from: [at], maxDelay: 5s}, fields: [{name: i, type: int32}, {name: x, type: float32}, {name: room, type: string, maxBytes: 8}, {name: ok, type: bool}]}],
     window: {size: 1m},
     steps: [{aggregate: {by: [time, room]}}]}
- name: folds that nothing reads
  digest: 51456a2f43e822c5c471565ada40671daf7cc8efb23a10a41036d564070c0c9d
  spec: |
    {sources: [{name: r, time: {from: [at], maxDelay: 5s}, fields: [{name: i, type: int32}, {name: x, type: float32}, {name: room, type: string, maxBytes: 8}, {name: ok, type: bool}]}],
     window: {size: 1m},
     steps: [{aggregate: {by: [room], values: {a: max(x), b: sum(i), c: count()}}},
      {select: [c]}]}
- name: a chain of aggregates
  digest: 73c582ca8d00e60a733836611c78028d437c1735aef164d3e474e814417fe1cc
  spec: |
    {sources: [{name: r, time: {from: [at], maxDelay: 5s}, fields: [{name: i, type: int32}, {name: x, type: float32}, {name: room, type: string, maxBytes: 8}, {name: ok, type: bool}]}],
     window: {size: 1m},
     steps: [{name: warm, from: r, filter: "room != 'cellar'"},
      {name: rooms, from: warm, aggregate: {by: [room, i], values: {total: sum(x)}}},
      {from: rooms, filter: "total > 0 && room != 'cell'"},
      {aggregate: {by: [room], values: {mean: avg(total), most: max(i)}}},
      {map: {size: "mean > 10 ? 'large' : 'small'"}},
      {aggregate: {by: [size], values: {rooms: count(), most: sum(most)}}},
      {map: {half: rooms / 2.0}}]}
- name: the example power-sliding
  digest: 0ebe93929a4bd9985d9687a654da0e3997230bc1ffaee3aba44817703ac55635
  spec: |
    sources:
      - name: meters
        text: {delimiter: ";", decimal: ","}
        time: {from: [Date, Time], format: "%d.%m.%Y %H:%M", zone: Europe/Berlin}
        fields:
          - {name: circuit, type: string}
          - {name: volts, type: float64}
          - {name: amps, type: float64}
    window: {size: 15m, every: 5m}
    steps:
      - map:
          watts: volts * amps
      - aggregate:
          by: [circuit]
          values:
            mean: avg(watts)
            peak: max(watts)
      - map:
          mean: int(round(mean))
          peak: int(round(peak))
- name: the example pump-alerts
  digest: ca9e5b1f497c1ca05fe3fa6b125dfabbdc8678ed698f1cd8b459547c4f18ab7a
  spec: |
    sources:
      - name: pumps
        time: {from: [ts], format: unixMilli}
        fields:
          - {name: pump, type: string, from: device.id}
          - {name: celsius, type: float32, from: bearing.celsius}
          - {name: vibration, type: float32, from: bearing.mm_per_s}
    steps:
      - filter: celsius > 85 || vibration > 7
      - map:
          cause: 'celsius > 85 ? "heat" : "vibration"'
      - select: [time, pump, cause]
- name: the example room-temperature
  digest: b91090c2ca2a60a2a63dda1b9f56f0c8a793d3a404dab261b92ce873072b5f32
  spec: |
    sources:
      - name: readings
        time: {from: [measured_at], maxDelay: 30s}
        fields:
          - {name: room, type: string}
          - {name: celsius, type: float64}
    window: {size: 1m}
    steps:
      - filter: celsius > -40 && celsius < 60
      - aggregate:
          by: [room]
          values:
            mean: avg(celsius)
            warmest: max(celsius)
            samples: count()
    freshness: 5s
