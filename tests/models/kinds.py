"""One model of every kind that is converted, built as its users build it."""

from functools import cache

import category_encoders
import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf
from catboost import CatBoostClassifier, CatBoostRegressor
from feature_engine import discretisation, encoding, imputation, outliers, transformation, wrappers
from imblearn import ensemble as imblearn_ensemble
from imblearn import pipeline as imblearn_pipeline
from imblearn.under_sampling import RandomUnderSampler
from interpret.glassbox import ExplainableBoostingClassifier
from lightgbm import LGBMClassifier, LGBMRegressor
from optbinning import BinningProcess, Scorecard
from sklearn import ensemble, linear_model, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier, XGBRegressor

from tests.support import zoo

NUMBERS = ["income", "debt", "hours", "age"]
CATEGORIES = ["grade", "home"]
NO_RECORD = -7


def population(count, seed):
    """`debt` has gaps, `age` has a special code, and there are three outcomes to learn: `paid`, `band` and `limit`."""
    rows = zoo.population(count, seed)
    noise = np.random.default_rng(seed + 100).normal(size=count)
    merit = (rows.income - 50) / 20 + (rows.hours - 35) / 20 - rows.debt / 6 + (rows.home == "own") + noise / 2
    return rows.assign(
        debt=rows.debt.mask(rows.index % 11 == 0),
        age=rows.age.mask(rows.index % 13 == 0, NO_RECORD),
        band=np.array(["C", "B", "A"])[np.digitize(merit, [-0.8, 0.5])],
        limit=1000 * np.exp(merit / 3),
    )


TRAIN = population(700, 0)
X = TRAIN[zoo.COLUMNS]


def logistic():
    return linear_model.LogisticRegression(max_iter=500)


def network():
    return MLPClassifier((8,), learning_rate_init=0.03, max_iter=30, random_state=0)


def lightgbm(kind=LGBMClassifier, **keys):
    return kind(n_estimators=12, num_leaves=6, learning_rate=0.25, n_jobs=1, verbose=-1, **keys)


def of_small_trees(kind, **keys):
    return scaled(kind(DecisionTreeClassifier(max_depth=3), n_estimators=8, random_state=0, **keys))


def xgboost(kind=XGBClassifier, **keys):
    return kind(n_estimators=10, max_depth=3, n_jobs=1, **keys)


def catboost(kind=CatBoostClassifier, **keys):
    settings = {"iterations": 25, "depth": 3, "verbose": 0, "thread_count": 1, "allow_writing_files": False}
    return kind(learning_rate=0.3, **settings | keys)


def ebm(**keys):
    return ExplainableBoostingClassifier(outer_bags=1, max_rounds=30, smoothing_rounds=0, n_jobs=1, **keys)


def columns(*steps, impute=True):
    """These steps for the numbers, and one-hot categories."""
    numbers = make_pipeline(*[SimpleImputer(strategy="median")] * impute, *steps)
    categories = OneHotEncoder(handle_unknown="ignore")
    return make_column_transformer((numbers, NUMBERS), (categories, CATEGORIES), sparse_threshold=0)


def scaled(last):
    return make_pipeline(columns(StandardScaler()), last)


def bins(**keys):
    return KBinsDiscretizer(5, quantile_method="averaged_inverted_cdf", **keys)


def binning(**keys):
    return BinningProcess(zoo.COLUMNS, max_n_prebins=6, special_codes=[NO_RECORD], **keys)


def scorecard(**keys):
    scaling = {"pdo": 20, "odds": 1, "scorecard_points": 600}
    card = Scorecard(binning(), logistic(), "pdo_odds", scaling, reverse_scorecard=True, **keys)
    return card.fit(X, TRAIN.paid, metric_special="empirical", metric_missing="empirical")


def feature_engine_bins(last):
    return make_pipeline(
        imputation.MeanMedianImputer(),
        discretisation.EqualFrequencyDiscretiser(["income", "debt"], q=4, return_object=True),
        discretisation.DecisionTreeDiscretiser(["hours"], cv=2, regression=False, param_grid={"max_depth": [2]}),
        encoding.RareLabelEncoder(n_categories=2, variables=["home"]),
        encoding.WoEEncoder(),
        last,
    )


def feature_engine_curves():
    return make_pipeline(
        imputation.AddMissingIndicator(),
        imputation.ArbitraryNumberImputer(3),
        outliers.Winsorizer("quantiles", "both", fold=0.1, add_indicators=True, variables=["hours"]),
        transformation.LogTransformer(["income"]),
        transformation.YeoJohnsonTransformer(["debt"]),
        wrappers.SklearnTransformerWrapper(StandardScaler(), ["age", "hours"]),
        encoding.OneHotEncoder(),
        logistic(),
    )


def frozen(calibrated):
    return calibrated.set_params(estimator=FrozenEstimator(calibrated.estimator.fit(X[:400], TRAIN.paid[:400])))


def calibrated(model, method="sigmoid", **keys):
    return CalibratedClassifierCV(model, method=method, **{"cv": 3} | keys)


def on_numbers(fit, target="paid"):
    """A model of statsmodels without a formula."""
    return fit(TRAIN[target], sm.add_constant(TRAIN[["income", "hours"]]))


FORMULA = "paid ~ np.log(income) + bs(hours, df=4, lower_bound=0, upper_bound=99) + I(age > 40) + C(grade) + home"
QUANTILES = {"n_quantiles": 40}
# The form that each is converted to, and what makes it. Those that are not fitted yet learn `paid`.
CLASSIFIERS = {
    "bins": ("Additive", lambda: make_pipeline(columns(bins()), logistic())),
    "scaled bins": ("Additive", lambda: make_pipeline(columns(StandardScaler(), bins(encode="ordinal")), logistic())),
    "splines": ("Additive", lambda: make_pipeline(columns(preprocessing.SplineTransformer()), logistic())),
    "quantiles": (
        "Additive",
        lambda: make_pipeline(columns(preprocessing.QuantileTransformer(**QUANTILES)), logistic()),
    ),
    "normal quantiles": (
        "Additive",
        lambda: make_pipeline(
            columns(preprocessing.QuantileTransformer(output_distribution="normal", **QUANTILES)), logistic()
        ),
    ),
    "power": ("Additive", lambda: make_pipeline(columns(preprocessing.PowerTransformer()), logistic())),
    "logarithm": (
        "Additive",
        lambda: make_pipeline(columns(FunctionTransformer(lambda x: np.log1p(np.clip(x, -0.5, None)))), logistic()),
    ),
    "a stand-in for missing": (
        "Additive",
        lambda: make_pipeline(
            columns(SimpleImputer(missing_values=NO_RECORD, add_indicator=True), preprocessing.MinMaxScaler(clip=True)),
            logistic(),
        ),
    ),
    "category_encoders": (
        "Network",
        lambda: make_pipeline(
            category_encoders.WOEEncoder(cols=["grade"]),
            category_encoders.BinaryEncoder(cols=["home"]),
            SimpleImputer(),
            logistic(),
        ),
    ),
    "feature-engine's bins": ("Additive", lambda: feature_engine_bins(logistic())),
    "feature-engine's curves": ("Additive", feature_engine_curves),
    "BinningProcess": ("Additive", lambda: make_pipeline(binning(), logistic())),
    "Scorecard": ("Additive", scorecard),
    "EBM": ("Additive", lambda: ebm(interactions=0)),
    "EBM with pairs": ("Forest", lambda: ebm(interactions=[(0, 1), (2, 4)], max_bins=32, max_interaction_bins=8)),
    "CatBoost": ("Forest", lambda: make_pipeline(columns("passthrough", impute=False), catboost())),
    "CatBoost's categories": ("Forest", lambda: catboost(cat_features=CATEGORIES, max_ctr_complexity=3)),
    "CatBoost's one-hot": ("Forest", lambda: catboost(cat_features=CATEGORIES, one_hot_max_size=3, nan_mode="Max")),
    "CatBoost's leafwise trees": ("Forest", lambda: scaled(catboost(grow_policy="Lossguide"))),
    "a histogram booster's categories": (
        "Forest",
        lambda: ensemble.HistGradientBoostingClassifier(max_iter=8, max_depth=3, categorical_features=CATEGORIES),
    ),
    "AdaBoost": ("Forest", lambda: of_small_trees(ensemble.AdaBoostClassifier)),
    "RUSBoost": ("Forest", lambda: of_small_trees(imblearn_ensemble.RUSBoostClassifier, learning_rate=0.3)),
    "bagged trees": ("Forest", lambda: of_small_trees(ensemble.BaggingClassifier, max_features=0.7)),
    "balanced bagged trees": ("Forest", lambda: of_small_trees(imblearn_ensemble.BalancedBaggingClassifier)),
    "trees after a logarithm": (
        "Forest",
        lambda: make_pipeline(columns(FunctionTransformer(np.log1p), impute=False), lightgbm()),
    ),
    "trees after quantiles": (
        "Forest",
        lambda: make_pipeline(columns(preprocessing.QuantileTransformer(**QUANTILES)), xgboost()),
    ),
    "trees after one-hot bins": (
        "Forest",
        lambda: make_pipeline(columns(bins()), ensemble.RandomForestClassifier(5, max_depth=4, random_state=0)),
    ),
    "trees after weights of evidence": ("Forest", lambda: make_pipeline(binning(), lightgbm())),
    "a network after a power": (
        "CurvedNetwork",
        lambda: make_pipeline(columns(preprocessing.PowerTransformer()), network()),
    ),
    "a network after bins": ("CurvedNetwork", lambda: make_pipeline(columns(bins()), network())),
    "formula": ("Additive", lambda: smf.logit(FORMULA, TRAIN).fit(disp=0)),
    "Logit": ("Network", lambda: on_numbers(sm.Logit).fit(disp=0)),
    "Probit": ("Network", lambda: on_numbers(sm.Probit).fit(disp=0)),
    "GLM": (
        "Additive",
        lambda: smf.glm(
            "paid ~ standardize(income) + I(hours ** 2) + debt + home",
            TRAIN,
            family=sm.families.Binomial(sm.families.links.CLogLog()),
        ).fit(),
    ),
    "a calibrated frozen booster": ("Forest", lambda: frozen(calibrated(scaled(lightgbm())))),
    "an isotonic frozen booster": ("Forest", lambda: frozen(calibrated(scaled(xgboost()), "isotonic"))),
    "a calibrated forest": (
        "Forest",
        lambda: scaled(calibrated(ensemble.RandomForestClassifier(5, max_depth=4, random_state=0), ensemble=False)),
    ),
    "a temperature": ("Network", lambda: scaled(calibrated(LinearSVC(), "temperature", ensemble=False))),
    "calibrated folds": ("Heads", lambda: calibrated(scaled(xgboost()))),
    "isotonic folds": ("Heads", lambda: scaled(calibrated(lightgbm(), "isotonic"))),
    "calibrated folds of bins": ("Heads", lambda: calibrated(make_pipeline(columns(bins()), logistic()))),
    "a soft vote": (
        "Heads",
        lambda: scaled(ensemble.VotingClassifier([("a", lightgbm()), ("b", xgboost())], voting="soft", weights=[1, 2])),
    ),
    "a search with a threshold": (
        "Additive",
        lambda: FixedThresholdClassifier(
            GridSearchCV(make_pipeline(columns(bins()), logistic()), {"logisticregression__C": [0.1, 1]}, cv=2),
            threshold=0.6,
        ),
    ),
    "imbalanced-learn": (
        "Additive",
        lambda: imblearn_pipeline.make_pipeline(RandomUnderSampler(random_state=0), columns(bins()), logistic()),
    ),
}
# These learn `band`.
OF_THREE_CLASSES = {
    "logistic bands": ("Heads", lambda: make_pipeline(columns(bins()), logistic())),
    "LightGBM's bands": ("Heads", lambda: scaled(lightgbm())),
    "CatBoost's bands": ("Heads", lambda: catboost(cat_features=CATEGORIES)),
    "histogram bands": ("Heads", lambda: scaled(ensemble.HistGradientBoostingClassifier(max_iter=8, max_depth=3))),
    "an EBM's bands": ("Heads", lambda: ebm(interactions=0, max_bins=16)),
}
# These learn `limit`.
REGRESSORS = {
    "Ridge": ("Network", lambda: scaled(linear_model.Ridge())),
    "Gamma": ("Additive", lambda: make_pipeline(columns(bins()), linear_model.GammaRegressor(alpha=0.01))),
    "a forest's amounts": ("Forest", lambda: scaled(ensemble.RandomForestRegressor(4, max_depth=5, random_state=0))),
    "LightGBM's amounts": ("Forest", lambda: scaled(lightgbm(LGBMRegressor, objective="tweedie"))),
    "XGBoost's amounts": ("Forest", lambda: scaled(xgboost(XGBRegressor))),
    "XGBoost's counts": ("Forest", lambda: scaled(xgboost(XGBRegressor, objective="reg:gamma"))),
    "CatBoost's amounts": ("Forest", lambda: catboost(CatBoostRegressor, cat_features=CATEGORIES)),
    "a logged target": (
        "Network",
        lambda: TransformedTargetRegressor(scaled(linear_model.Ridge()), func=np.log, inverse_func=np.exp),
    ),
    "OLS": ("Network", lambda: on_numbers(sm.OLS, "limit").fit()),
}
POINTS = {"points": ("Additive", lambda: scorecard(rounding=True))}
KINDS = CLASSIFIERS | OF_THREE_CLASSES | REGRESSORS | POINTS


def job_keys(kind):
    if kind in REGRESSORS:
        return {"target": "limit", "accept": {"at_least": 1100}}
    if kind in OF_THREE_CLASSES:
        return {"target": "band", "favourable": ["A", "B"]}
    return {"target": "paid", "favourable": 1} | ({"accept": {"at_least": 605}} if kind in POINTS else {})


@cache
def fitted(kind):
    model = KINDS[kind][1]()
    is_fitted = isinstance(model, Scorecard) or hasattr(model, "params")
    return model if is_fitted else model.fit(X, TRAIN[job_keys(kind)["target"]])


def accepts(kind, rows):
    """The model's own decision."""
    model = fitted(kind)
    rows = rows[[name for name in zoo.COLUMNS if name in rows]]
    if kind in POINTS:
        return model.score(rows) >= 605
    if hasattr(model, "params"):
        table = (
            rows if hasattr(model.model, "formula") else sm.add_constant(rows[["income", "hours"]], has_constant="add")
        )
        return np.asarray(model.predict(table)) >= (1100 if kind in REGRESSORS else 0.5)
    predicted = np.ravel(model.predict(rows))
    return predicted >= 1100 if kind in REGRESSORS else np.isin(predicted, job_keys(kind)["favourable"])
