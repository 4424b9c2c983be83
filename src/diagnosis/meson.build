library_sources += files(
  'diagnosis.c',
  'fields.c',
  'findings.c',
  'history.c',
  'names.c',
  'sightings.c',
  'traffic.c',
  'trial.c',
  'wording.c',
)
