// The page of `apcc report`.

showPage([data.cluster, ...data.settings], [
  verdictSection(),
  timeSection(),
  scheduleSection(),
  memorySection(),
  modulesSection(),
  communicationSection(),
]);
