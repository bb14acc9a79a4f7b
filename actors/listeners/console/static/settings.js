// The choice of theme. theme.js applies it as each page loads.
const theme = document.getElementById("theme");

theme.value = document.documentElement.dataset.theme;
theme.addEventListener("change", () => {
  localStorage.setItem("archond.theme", theme.value);
  document.documentElement.dataset.theme = theme.value;
});
