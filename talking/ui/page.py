"""The whole page."""

import html
import tomllib

import gradio as gr

from talking.avatar.storage import preset_subjects, read_about
from talking.files import PRESETS
from talking.ui.api import add_api
from talking.ui.avatar_tab import AvatarTab
from talking.ui.host import Host
from talking.ui.portrait_tab import PortraitTab
from talking.ui.training_tab import TrainingTab

THEME = gr.themes.Base(
    primary_hue="indigo",
    neutral_hue="slate",
    radius_size="lg",
    font=["ui-sans-serif", "system-ui", "sans-serif"],  # none is fetched from a third party
    font_mono=["ui-monospace", "monospace"],
).set(
    button_primary_background_fill="linear-gradient(100deg, #4f46e5, #c026d3)",
    button_primary_background_fill_dark="linear-gradient(100deg, #4f46e5, #c026d3)",
    button_primary_background_fill_hover="linear-gradient(100deg, #4338ca, #a21caf)",
    button_primary_background_fill_hover_dark="linear-gradient(100deg, #4338ca, #a21caf)",
    block_title_text_color="*body_text_color",
    block_title_text_color_dark="*body_text_color",
    checkbox_border_color="*neutral_400",
    checkbox_border_color_dark="*neutral_400",
    block_title_text_weight="600",
    body_text_color_subdued="*neutral_500",
)

_HEADER = """<h1>Talking</h1>
<p>Give a face a voice. Every result is synthetic: use only faces and voices whose owners have agreed.</p>"""


def _credits() -> list[str]:
    abouts = {name: read_about(folder) for name, folder in preset_subjects().items()}
    lines = [f"Avatar {name}: {about.credit}. {about.licence}" for name, about in abouts.items()]
    styles = tomllib.loads((PRESETS / "styles" / "credits.toml").read_text("utf-8"))
    return lines + [
        f"Style {', '.join(name for name in styles if styles[name] == credit)}: {credit}"
        for credit in dict.fromkeys(styles.values())
    ]


def build_page(host: Host) -> gr.Blocks:
    with gr.Blocks(title="Talking", analytics_enabled=False, fill_width=True) as page:
        gr.HTML(_HEADER, elem_id="header")
        with gr.Tabs():
            with gr.Tab("Avatar"):
                avatars = AvatarTab(host, page)
            with gr.Tab("Portrait") as tab:
                PortraitTab(host, tab)
            if host.avatars:
                with gr.Tab("New avatar"):
                    TrainingTab(host, page, avatars)
        small_print = "".join(f"<p>{html.escape(line)}</p>" for line in (str(host.limits), *_credits()))
        gr.HTML(small_print, elem_id="credits", elem_classes="small-print")
        add_api(host)
    return page.queue(api_open=False, max_size=host.limits.queue, default_concurrency_limit=2)
