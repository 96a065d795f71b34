// Runs before the first paint, so that a chosen theme never flashes the other.
"use strict";

(() => {
  const root = document.documentElement;
  const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
  const announce = () => dispatchEvent(new Event("themechange"));

  // Storage throws where the browser blocks it; the choice then lasts for this page only.
  try {
    root.dataset.theme = localStorage.getItem("perfkit-theme") ?? "";
  } catch {}

  function toggle() {
    const isDark = root.dataset.theme ? root.dataset.theme === "dark" : systemIsDark.matches;
    root.dataset.theme = isDark ? "light" : "dark";
    announce();
    try {
      localStorage.setItem("perfkit-theme", root.dataset.theme);
    } catch {}
  }

  systemIsDark.addEventListener("change", announce);
  addEventListener("click", ({ target }) => target.id === "theme" && toggle());
})();
