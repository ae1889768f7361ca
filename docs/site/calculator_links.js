// Release 0.1.0 published the calculator as the site's front page, and its links must still open.
if (location.hash.startsWith("#v=")) {
  location.replace(new URL(`calculator.html${location.hash}`, document.currentScript.src));
}
