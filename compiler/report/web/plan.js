// The page of `apcc report`.

showPage(data.settings, [
  verdictSection(),
  timeSection(),
  scheduleSection(),
  memorySection(),
  modulesSection(),
  communicationSection(),
]);
