// The secret of a sign-in link is its fragment, which only this script ever sees.
function useLink() {
  if (!location.hash.startsWith("#archon_")) return;
  const field = document.getElementById("link");
  field.value = location.hash;
  history.replaceState(null, "", location.pathname);
  field.form.submit();
}

addEventListener("hashchange", useLink);
useLink();
