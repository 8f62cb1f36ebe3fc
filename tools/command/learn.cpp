#include "command/examine.hpp"
#include "command/subject.hpp"
#include "error.hpp"
#include "live_process.hpp"

namespace mqdump {
namespace {

StoredLayout layout_for(const Options& options, Toolkit& toolkit) {
    const auto subject = options.library.empty() ? find_subject(options.access, toolkit) : std::nullopt;
    if (!subject) {
        const Recipe recipe = Recipe::for_library(chosen_library(options));
        if (options.if_trusted)
            recipe.require_trusted();
        return toolkit.layouts.learn(recipe);
    }
    if (auto* live = dynamic_cast<LiveProcess*>(subject->process.get()))
        live->require_access();
    Session session(toolkit.plugin, *subject->process);
    session.use_layout("", true);
    return options.again
               ? toolkit.layouts.learn(subject->recipe())
               : toolkit.layouts.obtain(*subject->process, session.library(), [&] { return subject->recipe(); });
}

}  // namespace

int learn(const Options& options) {
    check_output(options.output, options.access);
    Toolkit toolkit(options.access);
    const StoredLayout layout = layout_for(options, toolkit);
    if (!options.output.empty())
        write_output(options.output, layout.text);
    else if (layout.path.empty())
        throw Error(
            "the layout was learned but not kept; run this as the job's owner, with a cache folder, or give -o FILE");
    else
        write_output({}, layout.path.native() + '\n');
    return no_deadlock;
}

}  // namespace mqdump
