// Presentation mode: the page's blocks are split into slides, and each is scaled to fit the screen.

const deck = document.querySelector("main");
const MAX_SLIDE_HEIGHT = 640; // px; on a 1080p screen such a slide is still enlarged 1.5 times
const MIN_SLIDE_HEIGHT = 125; // px; a few lines of code stay with their figure, however tall
const MAX_SCALE = 1.8; // at a width of 1920 px
const ANNOTATIONS = ".note, details:not(.output)"; // these stay with the previous block
const sentenceSegmenter = new Intl.Segmenter("en", { granularity: "sentence" });
let slides = [];
let slideIndex = 0;

const isPresenting = () => document.body.classList.contains("presenting");
const isHeading = (block) => /^H\d$/.test(block.tagName);
const getElement = (id) => document.getElementById(id);
const getHeight = (first, last) => last.getBoundingClientRect().bottom - first.getBoundingClientRect().top;

// A marked cell or a main heading starts a slide. So does a block that would make one too tall.
function splitSlides() {
  for (const block of deck.querySelectorAll(".off-slide")) block.classList.remove("off-slide");
  deck.style.transform = "";
  const folded = deck.querySelectorAll("details.output:not([open])");
  for (const details of folded) details.open = true; // to reserve the height of its figure
  slides = [[]];
  for (const section of deck.children) {
    const blocks = [...section.children].filter((block) => block.offsetHeight);
    for (const block of blocks) {
      const slide = slides.at(-1);
      const isFirst = block === blocks[0];
      const startsSlide = (isFirst && /slide$/.test(section.dataset.slide)) || block.matches("h1, h2");
      const last = isFirst && getHeight(block, blocks.at(-1)) <= MAX_SLIDE_HEIGHT ? blocks.at(-1) : block;
      const isTallEnough = slide.length && getHeight(slide[0], slide.at(-1)) > MIN_SLIDE_HEIGHT;
      const overflows = isTallEnough && getHeight(slide[0], last) > MAX_SLIDE_HEIGHT;
      if (slide.every(isHeading) || block.matches(ANNOTATIONS) || !(startsSlide || overflows)) {
        slide.push(block);
      } else {
        const orphanHeading = !startsSlide && isHeading(slide.at(-1)) ? [slide.pop()] : [];
        slides.push([...orphanHeading, block]);
      }
    }
  }
  for (const details of folded) details.open = false;
  mergeSingleSentences();
}

function isSingleSentence(slide) {
  const body = slide.filter((block) => !isHeading(block) && !block.matches(ANNOTATIONS));
  const isText = (block) => block.matches("p, blockquote") && !block.querySelector("img");
  const sentences = body.flatMap((block) => [...sentenceSegmenter.segment(block.innerText.replace(/\s+/g, " "))]);
  return body.every(isText) && sentences.length <= 1;
}

// A sentence joins the next slide, which it introduces, unless it ends a section or the page.
function mergeSingleSentences() {
  while (slides.length > 1 && slides.some(isSingleSentence)) {
    const index = slides.findIndex(isSingleSentence);
    const next = slides[index + 1];
    const endsSection = !next || (index > 0 && isHeading(next[0]) && !isHeading(slides[index][0]));
    const first = endsSection ? index - 1 : index;
    slides.splice(first, 2, [...slides[first], ...slides[first + 1]]);
  }
}

function fitSlide() {
  if (!isPresenting()) return;
  const [width, height] = [innerWidth * 0.96, innerHeight * 0.96 - 44];
  const scale = Math.min((MAX_SCALE * innerWidth) / 1920, width / deck.scrollWidth, height / deck.scrollHeight);
  const left = (innerWidth - deck.scrollWidth * scale) / 2;
  const top = innerHeight * 0.02 + (height - deck.scrollHeight * scale) * 0.3;
  deck.style.transform = `translate(${left}px, ${top}px) scale(${scale})`;
}

function showSlide(index) {
  slideIndex = Math.max(0, Math.min(slides.length - 1, index));
  for (const block of deck.querySelectorAll("section > *")) {
    block.classList.toggle("off-slide", !slides[slideIndex].includes(block));
  }
  getElement("count").textContent = `${slideIndex + 1} / ${slides.length}`;
  history.replaceState(null, "", `#slide-${slideIndex + 1}`);
  fitSlide();
}

// Start at the slide that contains `block`, or else the first after it.
function startPresentation(block) {
  document.body.classList.add("presenting");
  splitSlides();
  const isBefore = (other) => block.compareDocumentPosition(other) & Node.DOCUMENT_POSITION_PRECEDING;
  showSlide(block ? slides.filter((slide) => isBefore(slide.at(-1))).length : 0);
}

function exitPresentation() {
  document.body.classList.remove("presenting");
  deck.style.transform = "";
  history.replaceState(null, "", location.pathname + location.search);
  slides[slideIndex][0].scrollIntoView();
}

getElement("present").hidden = false;
getElement("present").onclick = () => {
  const blocks = [...deck.querySelectorAll("section > *")];
  startPresentation(blocks.find((block) => block.getBoundingClientRect().bottom > 60));
};
getElement("back").onclick = () => showSlide(slideIndex - 1);
getElement("next").onclick = () => showSlide(slideIndex + 1);
getElement("exit").onclick = exitPresentation;
getElement("code").onclick = () => {
  const isHidden = document.body.classList.toggle("no-code");
  getElement("code").textContent = getElement("code").dataset[isHidden ? "show" : "hide"];
  startPresentation(slides[slideIndex][0]);
};

addEventListener("keydown", (event) => {
  if (!isPresenting() || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape") return exitPresentation();
  // A focused control keeps the arrow keys; a presentation remote sends Page Up and Page Down.
  const arrowKeys = event.target.matches("input, select") ? {} : { ArrowLeft: -1, ArrowRight: 1 };
  const offset = { PageUp: -1, PageDown: 1, ...arrowKeys }[event.key];
  if (!offset) return;
  event.preventDefault();
  showSlide(slideIndex + offset);
});
addEventListener("resize", fitSlide);
new ResizeObserver(fitSlide).observe(deck); // an answer is unfolded, or a figure changes its size
addEventListener("load", () => {
  const number = location.hash.match(/^#slide-(\d+)$/)?.[1];
  if (!number) return;
  startPresentation();
  showSlide(number - 1);
});
