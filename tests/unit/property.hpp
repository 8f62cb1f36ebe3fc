#pragma once

#include <cstdlib>

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

namespace mqdump::test {

/// Checks a property on `cases` inputs, which are the same in every run unless RC_PARAMS gives another seed.
template <class Property>
testing::AssertionResult holds(int cases, Property property) {
    setenv("RC_PARAMS", "seed=1", 0);
    rc::detail::TestParams parameters = rc::detail::configuration().testParams;
    parameters.maxSuccess = cases;
    rc::detail::TestListenerAdapter quiet;
    const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata(), parameters, quiet);
    if (result.template is<rc::detail::SuccessResult>())
        return testing::AssertionSuccess();
    std::ostringstream text;
    rc::detail::printResultMessage(result, text);
    return testing::AssertionFailure() << text.str();
}

/// Any number below `limit`.
inline size_t draw(size_t limit) {
    return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<size_t>(0, limit));
}

}  // namespace mqdump::test
