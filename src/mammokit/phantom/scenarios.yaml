# Frozen: published figures rest on these. A different world gets a new name, at the end.
# Hazards and onsets are per round of screening. docs/phantoms.md explains each signal.
screening:
  height: 320
  involution: 0.03
  background: 0.0009
  density: 0.45
  asymmetry: {spread: 0.15, effect: 0.6}
  lesion: {onset: 0.0036, progression: 0.4, hazards: [0.07, 0.3, 0.9]}
  change: {onset: 0.0008, hazards: [0.12]}

lesion:
  background: 0.002
  lesion: {onset: 0.05, progression: 0.4, hazards: [0.07, 0.3, 0.9]}

asymmetry:
  background: 0.008
  asymmetry: {spread: 0.45, effect: 1.9}

change:
  background: 0.002
  change: {onset: 0.05, hazards: [0.2]}

mixed: &mixed
  background: 0.003
  density: 0.5
  asymmetry: {spread: 0.45, effect: 1.5}
  lesion: {onset: 0.022, progression: 0.4, hazards: [0.07, 0.3, 0.9]}
  change: {onset: 0.016, hazards: [0.2]}

no-signal:
  <<: *mixed
  background: 0.052
  harmless: true
