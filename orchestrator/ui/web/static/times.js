// Puts every time into the reader's own zone, and tells the server which zone that is.
"use strict";
{
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const two = (number) => String(number).padStart(2, "0");
  const day = (at) => `${at.getFullYear()}-${two(at.getMonth() + 1)}-${two(at.getDate())}`;
  const clock = (at) => `${two(at.getHours())}:${two(at.getMinutes())}:${two(at.getSeconds())}`;

  const age = (at) => {
    const seconds = Math.max((Date.now() - at) / 1000, 0);
    const [size, unit] = [[86400, "d"], [3600, "h"], [60, "m"]].find(([size]) => seconds >= size) ?? [1, "s"];
    return Math.floor(seconds / size) + unit;
  };

  const drawTimes = () => {
    for (const time of document.querySelectorAll("time")) {
      const at = new Date(time.dateTime);
      time.title = `${day(at)} ${clock(at)} ${zone}`;
      const isToday = time.closest(".event") && day(at) === day(new Date());
      const text = time.classList.contains("age") ? age(at) : isToday ? clock(at) : `${day(at)} ${clock(at)}`;
      if (time.textContent !== text) time.textContent = text;
    }
  };

  document.addEventListener("bide:drawn", () => {
    drawTimes();
    for (const field of document.querySelectorAll("input[name=zone]")) field.value = zone;
    for (const label of document.querySelectorAll("[data-zone]")) label.textContent = zone;
    for (const field of document.querySelectorAll("[data-in-zone=UTC]")) {
      field.dataset.inZone = zone;
      if (!field.defaultValue) continue;
      const at = new Date(`${field.defaultValue}Z`);
      field.defaultValue = `${day(at)}T${clock(at)}`.replace(/:00$/, "");
    }
  });
  setInterval(drawTimes, 10000);
}
